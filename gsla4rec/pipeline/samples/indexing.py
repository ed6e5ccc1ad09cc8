"""Stores a history's arrays, and opens them for the tasks and the runs that search them."""

import json
from collections.abc import Sequence
from typing import Literal

from gsla4rec.neighbors.evidence import recent_past
from gsla4rec.neighbors.history import History
from gsla4rec.neighbors.search import build_search_index
from gsla4rec.neighbors.shelf import Shelf
from gsla4rec.pipeline.runner import worker_cache
from gsla4rec.pipeline.runner.folder import key_of
from gsla4rec.pipeline.runner.store import Workspace
from gsla4rec.settings.samples import Evidence, Neighbors
from gsla4rec.tables.artifacts import Part


def write_index(
    workspace: Workspace,
    history: Sequence[Part],
    n_items: int,
    rank_by: Literal["jaccard", "overlap"] | None = None,
    sessions_per_item: int | None = None,
) -> None:
    """The clicks and what neighbour search reads, or else what only evidence reads."""
    shelf = Shelf(workspace.folder / "arrays")
    past = History.read([part.path for part in history], n_items, shelf)
    if rank_by:
        build_search_index(past, Neighbors(rank_by=rank_by))
        names = shelf.files.keys() - {"clicks.ended"}
    else:
        assert sessions_per_item
        recent_past(past, Evidence(sessions_per_item))
        names = {name for name in shelf.files if not name.startswith(("clicks", "counts"))}
    for name in sorted(names):
        shelf.files[name].rename(workspace.path(name, kind="npy"))


def shared_history(workspace: Workspace, parts: Sequence[Part], n_items: int) -> History:
    """From stored arrays, or from files of `sessions`, which each machine indexes in scratch."""
    assert workspace.resources.scratch
    key = key_of(json.dumps([n_items, *(part.checksum for part in parts)]))
    folder = workspace.resources.scratch / f"history-{key}"
    sessions = [part.path for part in parts if part.table == "sessions"]
    arrays = {part.table: part.path for part in parts if part.table != "sessions"}
    return worker_cache.get(folder, lambda: History.read(sessions, n_items, Shelf(folder, arrays)))
