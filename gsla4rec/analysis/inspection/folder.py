"""`inspect`, `verify` and `prune`: the commands on a prepared folder as a whole."""

from dataclasses import asdict
from typing import Any

from gsla4rec.analysis.inspection.funnel import funnel_stages
from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log, track
from gsla4rec.common.threads import map_in_order
from gsla4rec.settings.catalog import table_specs
from gsla4rec.storage.requests import AT_ONCE
from gsla4rec.storage.urls import locate
from gsla4rec.tables.artifacts import MANIFEST, Artifacts, Data, Part, loaded
lazy from gsla4rec.analysis.inspection.old_runs import prune_runs
lazy from gsla4rec.analysis.inspection.table import describe_table
lazy from gsla4rec.analysis.inspection.trace import trace_session
lazy from gsla4rec.pipeline.runner.folder import prune as prune_tables


def inspect(
    data: Data,
    table: str | None = None,
    *,
    session: str | None = None,
    length: int | None = None,
    rows: int | None = None,
) -> dict[str, Any]:
    """Describe a prepared folder, or one of its tables, or the session with this raw id."""
    if session is None and length is not None:
        raise InputError("--length needs --session.")
    if session is not None and table is not None:
        raise InputError("Give a TABLE or --session, not both.")
    if session is not None:
        return trace_session(loaded(data), str(session), length, rows or 50)
    if table is not None:
        return describe_table(loaded(data), table, rows or 10)
    return _summary(loaded(data).manifest)


def verify(data: Data) -> dict[str, Any]:
    """Read every file of a prepared folder, and list those that do not match their checksums."""
    artifacts = loaded(data)  # while it is alive, `prune` spares its files
    parts = artifacts.all_parts
    intact = track(map_in_order(Part.is_intact, parts, AT_ONCE), "verify", len(parts))
    damaged = [str(part.location) for part, whole in zip(parts, intact, strict=True) if not whole]
    return {"files": len(parts), "damaged": damaged}


def prune(data: Data, *, keep: int | None = None) -> dict[str, int]:
    """Delete superseded files, and return their number and size.

    `data` is a prepared folder, a run, or a folder of runs of which the latest `keep` stay.
    """
    root = data.root if isinstance(data, Artifacts) else locate(data).absolute()
    if not (root / MANIFEST).is_file():
        return prune_runs(root, keep)
    if keep is not None:
        raise InputError(f"{root} is a prepared folder. --keep goes with a folder of runs.")
    pruned = prune_tables(root)
    if pruned.in_use:
        log.info("Some superseded files stay, because a running job reads them.")
    return asdict(pruned)


def _summary(manifest: dict[str, Any]) -> dict[str, Any]:
    specs, shown = table_specs(), ("dataset", "preset", "columns", "funnel", "splits")
    tables = {
        name: {"grain": specs[name].grain if name in specs else None, "files": len(table["files"])}
        | {key: table[key] for key in ("rows", "bytes", "seconds")}
        for name, table in manifest["tables"].items()
    }
    arrays = manifest.get("index", {}).values()
    return {key: manifest[key] for key in (*shown, "unseen_test_share")} | {
        "steps": [stage._asdict() for stage in funnel_stages(manifest["funnel"])],
        "tables": tables,
        "index": {"files": len(arrays), "bytes": sum(array.get("bytes", 0) for array in arrays)},
    }
