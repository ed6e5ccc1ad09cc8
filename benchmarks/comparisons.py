"""Each step beside its peer. A comparison's docstring is printed under the table as its method."""

import glob
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from benchmarks import markdown, peers
from benchmarks.bench import Bench
from benchmarks.processes import Finished
from benchmarks.rows import Row, Side, require_same_work
from gsla4rec.pipeline.ingest.sources import resolve_sources
from gsla4rec.settings import Settings

K = 20
SEARCHED = ("diginetica", "tmall", "nowplaying", "globo")
SESSION_MODELS = ("GRU4Rec", "NARM", "STAMP")
RECBOLE_DIM = 64  # its default, and smaller than ours


def clean(bench: Bench) -> Iterator[Row]:
    """Both apply our default rules, and must keep the same sessions, items and clicks to within
    0.1%. RePlay reads ids as integers and ends in memory; we read them as text and write Parquet.
    """
    ours = bench.ours("preparing:clean", dataset="globo", catalog=bench.catalog, out="cleaned")
    source = Settings().override(resolve_sources("globo", bench.catalog).overrides).source
    peer = bench.once(
        "peers.replay_steps:clean",
        interpreter=peers.interpreter("replay"),
        files=sorted(file for pattern in source.path for file in glob.glob(pattern)),  # noqa: PTH207
        columns={"session": source.session, "item": source.item, "time": source.time},
        rules=ours.answer["rules"],
    )
    require_same_work(ours.answer["work"], peer.answer["work"], tolerance=0.001)
    step = "Globo: read, clean, split, encode"
    yield Row(step, "RePlay on Polars", Side.of(ours), Side.of(peer))


def prepare(bench: Bench) -> Iterator[Row]:
    """We start from the raw files. RecBole starts from our cleaned sessions in its own format,
    finds no neighbours and writes nothing. Both must end with the same samples and items.
    """
    ours = bench.prepare("globo")
    samples = [split["samples"] for split in bench.manifest("globo")["splits"].values()]
    peer = bench.recbole("build", "globo", shares=samples)
    require_same_work(ours.answer["work"], peer.answer["work"])
    step = "Globo: all of `prepare`"
    yield Row(step, "RecBole's dataset build", Side.of(ours), Side.of(peer))


def search(bench: Bench) -> Iterator[Row]:
    """Both search the same 32 blocks of up to 4,096 training prefixes, spread over the period,
    with the index built beforehand, and list the best first. Our Jaccard is set beside the peer's
    cosine, and our `rank_by: overlap` beside its plain product. The peer searches only the
    sessions before its block. With no threshold, both must find as many neighbours there.
    """
    cases = [*product((20, 100), (0.0, 0.5), ["jaccard"]), (20, 0.0, "overlap")]
    for dataset in SEARCHED:
        file, data = bench.runner.scratch / f"{dataset}.npz", bench.prepared(dataset)
        bench.once("exports:search_arrays", data=data, file=file, n_blocks=32, block_size=4096)
        ours = bench.ours("searching:search", file=file, cases=cases)
        peer = bench.once(
            "peers.sparse_dot_steps:search",
            interpreter=peers.interpreter("sparse_dot_topn"),
            file=file,
            cases=cases,
            threads=bench.runner.threads,
        )
        for (top, threshold, rank_by), mine, theirs in zip(
            cases, ours.answer, peer.answer, strict=True
        ):
            if not threshold:
                require_same_work(mine["work"], theirs["work"])
            yield Row(
                f"{dataset.title()}: search by {rank_by}, top {top}, threshold {threshold:g}",
                "`sparse_dot_topn`",
                Side(mine["seconds"], ours.peak_bytes),
                Side(theirs["seconds"], peer.peak_bytes),
                markdown.rate,
            )


def train_paper(bench: Bench) -> Iterator[Row]:
    """The same catalogue, batch size and width, and a full softmax on both sides. We are timed
    over 15,000 random samples after a pass over them, and RecBole over about 6,000 after two
    batches.
    """
    for dataset in ("diginetica", "globo"):
        ours = bench.ours("training:train", data=bench.prepared(dataset, "paper"), samples=15_000)
        batch_size, dim = ours.answer["work"]["batch size"], ours.answer["dim"]
        peer = _recbole_training(bench, dataset, "SRGNN", dim, batch_size)
        require_same_work(ours.answer["work"], peer.answer["work"])
        step = f"{dataset.title()}: samples trained, paper preset ({ours.answer['precision']})"
        yield Row(step, "RecBole SR-GNN", Side.of(ours), Side.of(peer), markdown.rate)


def train_default(bench: Bench) -> Iterator[Row]:
    """The same catalogue and batch size. The peer is the fastest of GRU4Rec, NARM and STAMP, each
    with its default width and full softmax, over about 6,000 samples after two batches. We are
    timed with our sampled softmax over 200,000 random samples, after a pass over them.
    """
    ours = _default_training(bench)
    batch_size = ours.answer["work"]["batch size"]
    timed = {
        model: _recbole_training(bench, "globo", model, RECBOLE_DIM, batch_size)
        for model in SESSION_MODELS
    }
    model, peer = min(timed.items(), key=lambda entry: entry[1].answer["seconds"])
    require_same_work(ours.answer["work"], peer.answer["work"])
    step = f"Globo: samples trained, default ({ours.answer['precision']})"
    yield Row(step, f"RecBole {model}", Side.of(ours), Side.of(peer), markdown.rate)


def whole_job(bench: Bench) -> Iterator[Row]:
    """`gsla4rec prepare` and `gsla4rec train`, start-up included. RecBole's epoch is worked out
    from its rate over six batches of 1,024, and leaves out its dataset build.
    """
    manifest = bench.manifest("diginetica")
    peer = _recbole_training(bench, "diginetica", "SRGNN", RECBOLE_DIM, 1024)
    require_same_work({"items": manifest["tables"]["items"]["rows"]}, peer.answer["work"])
    seconds = peer.answer["seconds"] * manifest["splits"]["train"]["samples"]
    yield Row(
        "Diginetica: files to finished default model",
        "One epoch of RecBole SR-GNN",
        Side(bench.whole_job.seconds, bench.whole_job.peak_bytes),
        replace(Side.of(peer), seconds=seconds),
    )


def evaluate(bench: Bench) -> Iterator[Row]:
    """We rank every test sample, and recommend 20 items after every test session. RecBole ranks
    4,096 random test samples at the best of three batch sizes, after a warm-up.
    """
    peer = bench.recbole(
        "evaluate", "diginetica", "test", dim=RECBOLE_DIM, batch_sizes=[64, 256, 1024], samples=4096
    )
    ranked = bench.ours("serving:evaluate", run=bench.run)
    require_same_work(ranked.answer["work"], peer.answer["work"])
    served = bench.ours(
        "serving:recommend_sessions", run=bench.run, log=bench.test_log, out="served.parquet", k=K
    )
    require_same_work(served.answer["work"], peer.answer["work"] | {"recommendations": K})
    beside = "RecBole SR-GNN, full ranking"
    for command, ours in {"evaluate": ranked, "recommend --sessions": served}.items():
        step = f"Diginetica: samples ranked by `{command}`"
        yield Row(step, beside, Side.of(ours), Side.of(peer), markdown.rate)


def recommend(bench: Bench) -> Iterator[Row]:
    """500 random test prefixes, beside a product with a matrix of the model's own shape."""
    ours = bench.once("ours.serving:recommend", run=bench.run, log=bench.test_log, k=K, calls=500)
    peer = bench.once("peers.bare_product:recommend", **ours.answer["catalogue"], k=K, calls=500)
    require_same_work(ours.answer["work"], peer.answer["work"])
    step = "Diginetica: one warm `recommend` call, p90"
    yield Row(step, "A bare product and top-k", Side.of(ours), Side.of(peer))


def stream(bench: Bench) -> Iterator[Row]:
    """The stream turns every training shard into shuffled batches of tensors."""
    trainer = _default_training(bench)
    batch_size = trainer.answer["work"]["batch size"]
    ours = bench.once("ours.training:stream", data=bench.prepared("globo"), batch_size=batch_size)
    require_same_work(ours.answer["work"], bench.manifest("globo")["splits"]["train"])
    step = "Globo: samples streamed"
    yield Row(step, "Our default trainer", Side.of(ours), Side.of(trainer), markdown.rate)


def _default_training(bench: Bench) -> Finished:
    return bench.ours("training:train", data=bench.prepared("globo"), samples=200_000)


def _recbole_training(
    bench: Bench, dataset: str, model: str, dim: int, batch_size: int
) -> Finished:
    options = {"model": model, "dim": dim, "batch_size": batch_size, "samples": 6144}
    return bench.recbole("train", dataset, "train", 20_000, **options)


COMPARISONS = {
    comparison.__name__.replace("_", "-"): comparison
    for comparison in (
        clean,
        prepare,
        search,
        train_paper,
        train_default,
        whole_job,
        evaluate,
        recommend,
        stream,
    )
}
