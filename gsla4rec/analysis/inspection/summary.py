"""A prepared folder at a glance, from its manifest alone."""

from typing import Any

from gsla4rec.settings.catalog import table_specs
from gsla4rec.tables.artifacts import Artifacts


def summarize(artifacts: Artifacts) -> dict[str, Any]:
    manifest, specs = artifacts.manifest, table_specs()
    shown = ("dataset", "preset", "columns", "funnel", "splits", "unseen_test_share")
    tables = {
        name: {
            "grain": specs[name].grain if name in specs else None,
            "files": len(table["files"]),
            **{key: table[key] for key in ("rows", "bytes", "seconds")},
        }
        for name, table in manifest["tables"].items()
    }
    arrays = manifest.get("index", {}).values()
    index = {"files": len(arrays), "bytes": sum(array.get("bytes", 0) for array in arrays)}
    return {key: manifest[key] for key in shown} | {"tables": tables, "index": index}
