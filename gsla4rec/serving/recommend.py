"""`recommend`: loads a run, and answers for one session or for each session of a log."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.model.device import torch_threads
from gsla4rec.serving.recommender import RawId, Recommender
from gsla4rec.storage.urls import Location, locate
from gsla4rec.training.run import Run

_IGNORED = ("threads", "memory_limit", "scratch", "executor", "catalog")  # with `items`


def recommend(
    run: Run | str | os.PathLike[str],
    items: Sequence[RawId] = (),
    *,
    sessions: Any = None,
    out: str | os.PathLike[str] | None = None,
    k: int = 20,
    times: Sequence[Any] | None = None,
    exclude_seen: bool = False,
    allow: Iterable[RawId] | str | os.PathLike[str] | None = None,
    explain: bool = False,
    device: str = "auto",
    **reading: Any,
) -> Any:
    """The k items likeliest to follow `items`. For many calls, keep a `Recommender` instead.

    Given `sessions`, the sources of a log, it writes to `out` and returns their number. The other
    options read that log as for `prepare`. `allow` may name a file with one id on each line.
    """
    sources = sessions if isinstance(sessions, list | tuple | None) else [sessions]
    if bool(len(items)) == bool(sources):
        raise InputError("Give the session's ITEMs, or else --sessions FILE.")
    if bool(sources) != bool(out):
        raise InputError("--sessions and --out go together.")
    if sources and (explain or times is not None):
        option = "--explain" if explain else "`times`"
        raise InputError(f"{option} is for one session's ITEMs, not for --sessions.")
    unused = [key for key, value in reading.items() if value and key not in _IGNORED]
    if unused and not sources:
        flag = "set" if unused[0] == "settings" else unused[0]
        raise InputError(f"--{flag} is for --sessions, not for ITEMs.")
    allowed = _read_ids(locate(allow)) if isinstance(allow, str | os.PathLike) else allow
    choices: dict[str, Any] = {"k": k, "exclude_seen": exclude_seen, "allow": allowed}
    recommender = Recommender.load(run, device)
    if not sources:
        with torch_threads(reading.get("threads")):
            return recommender.recommend(items, times=times, explain=explain, **choices)
    count = recommender.recommend_sessions(*sources, out=out, **choices, **reading)
    log.info("Wrote recommendations for %s sessions to %s.", f"{count:,}", out)
    return {"sessions": count, "out": str(out)}


def _read_ids(path: Location) -> list[str]:
    if not path.is_file():
        raise InputError(f"--allow names {path}, which is not a file.")
    try:
        lines = path.read_bytes().decode("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it so, one id on each line.") from None
    return [*lines, *map(str.strip, lines)]  # a text log's ids lose their padding too
