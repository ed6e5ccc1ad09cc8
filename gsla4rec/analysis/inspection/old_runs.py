"""Deletes what a run's folder no longer needs, and the older runs in a folder of runs."""

from contextlib import ExitStack

from gsla4rec.common.errors import InputError
from gsla4rec.storage.folder import Folder
from gsla4rec.storage.urls import Location
from gsla4rec.tables.artifacts import RUN_RECORD
from gsla4rec.training.run import LIVE, Run
from gsla4rec.training.run_folder import RunFolder


def prune_runs(root: Location, keep: int | None) -> dict[str, int]:
    """`root` is a run, or holds runs of which the latest `keep` stay, as does any that is live."""
    folder, is_run = Folder.at(root), (root / RUN_RECORD).is_file()
    records = [RUN_RECORD] if is_run else folder.files(f"*/{RUN_RECORD}")
    runs = [Run.load((root / name).parent) for name in records]
    if is_run and keep is not None:
        raise InputError(f"{root} is one run. --keep goes with a folder of runs.")
    if not runs:
        raise InputError(f"{root} is not a prepared folder, a run or a folder of runs.")
    if keep is not None and keep < 1:
        raise InputError(f"--keep must be at least 1, not {keep}.")
    runs.sort(key=_recency, reverse=True)
    replaceable = [run for run in runs if not (run.root / LIVE).exists()]
    old, sizes = replaceable[keep:] if keep else [], []
    for run in runs:
        with ExitStack() as stack:
            own = RunFolder(run.root, stack)
            sizes += own.remove_run() if run in old else own.remove_unlisted(checkpoints=False)
    return {"files": len(sizes), "bytes": sum(sizes), "runs": len(old)}


def _recency(run: Run) -> tuple[str, float, str]:
    """A run before format 4 is undated, so its file's time decides, or at a URL its name."""
    modified = getattr((run.root / RUN_RECORD).stat(), "st_mtime", 0)
    return run.record.get("written", ""), modified, run.root.name
