# mypy: disable-error-code="import-not-found, import-untyped"
"""RecBole, through its own dataset, loaders and trainer."""

from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.dataloader import FullSortEvalDataLoader, TrainDataLoader
from recbole.trainer import Trainer
from recbole.utils import get_model

from benchmarks.timing import timed

WARM_UP_BATCHES = 2


def build(folder: str, max_length: int, shares: list[float]) -> dict[str, Any]:
    """From its own file format to loaders of prefixes."""
    config = _config("SRGNN", folder, max_length, shares)
    seconds, loaders = timed(lambda: data_preparation(config, create_dataset(config)))
    samples = sum(len(loader.dataset) for loader in loaders)
    return {"seconds": seconds, "work": _work(loaders[0].dataset) | {"samples": samples}}


def train(
    folder: str, max_length: int, model: str, dim: int, batch_size: int, samples: int
) -> dict[str, Any]:
    """Seconds per sample, over the whole batches in `samples`."""
    config = _config(
        model, folder, max_length, [1.0], embedding_size=dim, train_batch_size=batch_size
    )
    dataset, trainer = _set_up(config)
    loader = TrainDataLoader(config, dataset, None, shuffle=True)
    batches = (batch for batch in chain.from_iterable(repeat(loader)) if len(batch) == loader.step)
    n_batches = max(samples // loader.step, 1)
    trainer._train_epoch(islice(batches, WARM_UP_BATCHES), 0)
    seconds, _ = timed(lambda: trainer._train_epoch(islice(batches, n_batches), 0))
    work = _work(dataset) | {"batch size": loader.step}
    return {"seconds": seconds / (n_batches * loader.step), "work": work}


def evaluate(
    folder: str, max_length: int, dim: int, batch_sizes: list[int], samples: int
) -> dict[str, Any]:
    """Seconds per sample of SR-GNN's full ranking, at its best batch size. Weights don't matter."""
    config = _config("SRGNN", folder, max_length, [1.0], embedding_size=dim)
    dataset, trainer = _set_up(config)
    dataset.shuffle()

    def rank(count: int, batch_size: int) -> float:
        config["eval_batch_size"] = batch_size
        chosen = dataset.copy(dataset.inter_feat[:count])
        loader = FullSortEvalDataLoader(config, chosen, None)
        return timed(lambda: trainer.evaluate(loader, load_best_model=False))[0] / len(chosen)

    rank(WARM_UP_BATCHES * batch_sizes[0], batch_sizes[0])
    seconds = min(rank(samples, batch_size) for batch_size in batch_sizes)
    return {"seconds": seconds, "work": _work(dataset) | {"samples": len(dataset)}}


def _config(model: str, folder: str, max_length: int, shares: list[float], **more: Any) -> Config:
    settings = {
        "data_path": str(Path(folder).parent),
        "USER_ID_FIELD": "session_id",
        "load_col": {"inter": ["session_id", "item_id", "timestamp"], "item": ["item_id"]},
        "MAX_ITEM_LIST_LENGTH": max_length,
        "eval_args": {"split": {"RS": shares}, "order": "TO", "group_by": "none", "mode": "full"},
        "train_neg_sample_args": None,
        "metrics": ["Hit", "MRR"],
        "topk": [10, 20],
        "use_gpu": False,
    }
    return Config(model, Path(folder).name, config_dict=settings | more)


def _set_up(config: Config) -> tuple[Any, Trainer]:
    (dataset,) = create_dataset(config).build()
    return dataset, Trainer(config, get_model(config["model"])(config, dataset))


def _work(dataset: Any) -> dict[str, int]:
    return {"items": dataset.item_num - 1}  # less its padding item
