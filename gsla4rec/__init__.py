"""Turn click logs into a next-item recommender.

`__init__.pyi` lists the public names. Each is imported on first use, so that preparing never loads
torch, and training never loads DuckDB, Polars or numba.
"""

import ast
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes())
_IMPORTS = [line for line in _STUB.body if isinstance(line, ast.ImportFrom)]
_SOURCES = {name.asname: f"{line.module}:{name.name}" for line in _IMPORTS for name in line.names}
_SOURCES["load"] = _SOURCES["Artifacts"] + ".load"

__all__ = sorted(_SOURCES)


def __getattr__(name: str) -> Any:
    if name not in _SOURCES:
        raise AttributeError(f"module 'gsla4rec' has no attribute '{name}'")
    return resolve_name(_SOURCES[name])
