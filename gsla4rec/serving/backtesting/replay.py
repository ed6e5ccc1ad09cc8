"""Trains on a log's beginning, and then scores and learns each period in turn.

DIR/data          the prepared folder, and the first run in DIR/data/run
DIR/run           the run that is updated after every period
DIR/run-1d        one for each longer interval that is compared with it
DIR/periods.json  the scores so far
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.evaluation.outcomes import MODEL
from gsla4rec.model.device import choose_device, torch_threads
from gsla4rec.pipeline.clean.cuts import to_time
from gsla4rec.pipeline.ingest import read_events
from gsla4rec.pipeline.prepare import prepare, resolve_job
from gsla4rec.pipeline.runner.store import temporary_store
from gsla4rec.serving.backtesting.scores import score_period
from gsla4rec.serving.backtesting.timeline import Period, Timeline
from gsla4rec.serving.logs import Log
from gsla4rec.serving.periods import check_interval, check_period
from gsla4rec.serving.recommender import Recommender
from gsla4rec.serving.updating.update import take_in
from gsla4rec.settings import flatten
from gsla4rec.storage.files import write_json
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.outputs import require_free, start_of
from gsla4rec.storage.urls import Location
from gsla4rec.training.run import Run
from gsla4rec.training.run_folder import RunFolder
from gsla4rec.training.train import TRAINER_VERSION, train

PERIODS, RESULT, FORMAT = "periods.json", "backtest.json", "gsla4rec-backtest"
_RESOURCES = ("threads", "memory_limit", "scratch", "executor")

type Row = dict[str, Any]
type Extra = Callable[[Recommender, Timeline, Period], Row]


@dataclass(frozen=True)
class Plan:
    every: str
    start: float | str | None = None
    refresh: Sequence[str] = ()
    observe: bool = False
    sample: int | None = None

    def intervals(self) -> dict[str, tuple[str, int]]:
        """For each run, by its name in the results: its folder, and the periods between updates."""
        every, runs = check_interval("--every", self.every), {MODEL: ("run", 1)}
        for interval in self.refresh:
            count, rest = divmod(check_interval("--refresh", interval), every)
            if rest or count < 2:
                raise InputError(
                    f"--refresh {interval} must be two or more of --every {self.every}."
                )
            runs[f"model, updated every {interval}"] = f"run-{interval.replace(' ', '')}", count
        if self.sample is not None and self.sample < 1:
            raise InputError(f"--sample must be at least 1, not {self.sample}.")
        return runs


def replay(
    sources: Sequence[Any],
    root: Location,
    plan: Plan,
    end: float | str | None,
    device: str,
    options: Mapping[str, Any],
    extra: Extra | None = None,
) -> list[Row]:
    """A row for each period. `options` are those of `prepare`, and `extra` adds to a row."""
    choose_device(device)
    intervals, bounds = (
        plan.intervals(),
        (check_period("--start", plan.start), check_period("--end", end)),
    )
    with Folder.at(root).lock(), torch_threads(options.get("threads")):
        _require_ours(root, [name for name, _ in intervals.values()])
        timeline, material = _read(sources, options)
        periods = timeline.periods(check_interval("--every", plan.every), *bounds)
        key = hashlib.sha256(
            json.dumps([TRAINER_VERSION, material, asdict(plan)]).encode()
        ).hexdigest()
        stored = _stored(root)
        if not (rows := stored["periods"] if stored["key"] == key else []):
            if stored["periods"]:
                log.warning("%s holds a backtest of another log or options. Starting again.", root)
            write_json(root / PERIODS, stored)  # claims the folder
            first = _train(sources, root, periods[0], device, options)
            write_json(root / PERIODS, {"format": FORMAT, "key": key, "periods": rows})
            for name, _ in intervals.values():
                with ExitStack() as stack:
                    RunFolder(root / name, stack).copy_run(first)
        elif len(rows) < len(periods):
            log.info("Resuming after %d of %d periods.", len(rows), len(periods))
        elif len(rows) > len(periods):
            log.warning("The replay had gone on past --end, and so has %s.", root / "run")
        models = {
            label: Recommender.load(root / name, device) for label, (name, _) in intervals.items()
        }

        def learn(done: int) -> None:
            """Update the runs that are due after `done` periods. Doing so twice changes nothing."""
            for label, (name, count) in intervals.items():
                if done and not done % count:
                    clicks = timeline.during(
                        Period(periods[done - count].begins, periods[done - 1].ends)
                    )
                    with ExitStack() as stack:
                        folder, model = RunFolder(root / name, stack), models[label]
                        run = take_in(model, clicks, folder, model.run.clicks["window"])
                    models[label] = Recommender.load(run, device)

        if len(rows) <= len(periods):
            learn(len(rows))
        for period in periods[len(rows) :]:
            row = {"begins": to_time(1000 * period.begins)}
            row |= extra(models[MODEL], timeline, period) if extra else {}
            rows.append(row | score_period(models, timeline, period, plan.sample, plan.observe))
            write_json(root / PERIODS, {"format": FORMAT, "key": key, "periods": rows})
            _log_period(rows[-1], len(rows), len(periods))
            learn(len(rows))
    return rows[: len(periods)]


def _require_ours(root: Location, runs: list[str]) -> None:
    """A folder that no backtest has begun in must hold no run that this one would replace."""
    if FORMAT.encode() not in start_of(root / PERIODS, 64):
        for name in (PERIODS, RESULT, "data/manifest.json", *runs):
            require_free(root / name, False, "part of a backtest")


def _read(sources: Sequence[Any], options: Mapping[str, Any]) -> tuple[Timeline, Any]:
    """The log, and what identifies it and the settings."""
    job = {key: value for key, value in options.items() if key not in _RESOURCES}
    dataset, _, settings = resolve_job(sources, **job)
    if "split.test" in flatten(options.get("settings") or {}):
        raise InputError("A backtest scores every period after --start. Leave out split.test.")
    with temporary_store(**{k: options[k] for k in _RESOURCES if k in options}) as store:
        events = read_events(store, settings.source, dataset.frames)
        clicks = Log.of(events, None if settings.clean.drop_duplicates else False)
    if clicks.clicks.is_empty() or not clicks.is_timed:
        raise InputError("A backtest needs clicks with times. Check --where, or try --time.")
    return Timeline(clicks), [[part.checksum for part in events.parts], asdict(settings)]


def _train(
    sources: Sequence[Any], root: Location, first: Period, device: str, options: Mapping[str, Any]
) -> Run:
    cut = {"split.test": to_time(1000 * first.begins), "scored.test": 1}
    settings = flatten(options.get("settings") or {}) | cut
    data = prepare(*sources, out=root / "data", **{**options, "settings": settings})
    return train(data, data.root / "run", device=device, threads=options.get("threads"))


def _stored(root: Location) -> dict[str, Any]:
    if (root / PERIODS).exists():
        return json.loads((root / PERIODS).read_bytes())
    return {"format": FORMAT, "key": None, "periods": []}


def _log_period(row: Row, number: int, total: int) -> None:
    ours = row["metrics"].get(MODEL)
    figures = f"P@20 {ours['P@20']:.1f}, MRR@20 {ours['MRR@20']:.1f}" if ours else "no samples"
    log.info("Period %d of %d, from %s: %s.", number, total, row["begins"], figures)
