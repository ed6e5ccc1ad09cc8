"""Finds the files behind paths, folders and globs, in an order that does not depend on the call."""

import glob
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from gsla4rec.artifacts import MANIFEST, TABLES
from gsla4rec.errors import InputError
from gsla4rec.files import checksum
from gsla4rec.outputs import RECOMMENDATIONS, SWEEP_MARKER, is_signed
from gsla4rec.settings.source import PATH_KEYS, Source

# What lies beside logs in a folder. Any other file is read, so that none is skipped unnoticed.
_NOT_A_LOG = re.compile(
    r"[._].*|(readme|licen[cs]e)(\.\w+)?|thumbs\.db|desktop\.ini"
    r"|.*\.(md|ya?ml|crc|md5|sha256|item|user)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Input:
    """One file of the log."""

    path: Path
    label: str  # for messages and the manifest
    name: str  # for tables: unique in the log, and the same wherever its folder lies
    split: str | None
    size: int
    modified: int
    checksum: str

    @classmethod
    def of(cls, path: Path, label: str, name: str, split: str | None = None) -> "Input":
        if not path.is_file():
            raise InputError(f"{label} is not a regular file. Save the log to one and pass that.")
        try:
            stat, digest = path.stat(), checksum(path)
        except OSError as error:
            raise InputError(f"{label} cannot be read: {error.strerror}.") from None
        return cls(path.absolute(), label, name, split, stat.st_size, stat.st_mtime_ns, digest)

    def has_changed(self) -> bool:
        """Whether it was written to after its checksum was taken."""
        stat = self.path.stat()
        return (stat.st_size, stat.st_mtime_ns) != (self.size, self.modified)

    @property
    def fingerprint(self) -> list[str]:
        return [self.checksum, self.name]


def find_inputs(source: Source, output: Path, threads: int) -> list[Input]:
    """Each file once, by split and then by path. What a job wrote in `output` is passed over."""
    given = [key for key in PATH_KEYS if getattr(source, key)]
    if not given:
        raise InputError("There is nothing to read. Name a dataset, files, folders or globs.")
    if source.path and len(given) > 1:
        raise InputError(
            f"Both source.path and source.{given[1]} are set. Use source.path for one log, or "
            "source.train, source.valid and source.test for files already split."
        )
    found: dict[Path, tuple[Path, str, str, str | None]] = {}
    names: set[str] = set()
    for key in given:
        split = None if key == "path" else key
        files = []
        for text in getattr(source, key):
            if not (matches := _expand(text, output.resolve())):
                advice = "Check the path."
                if source.download:
                    advice = f"{source.download} Put it there, or add --set source.{key}=FILE."
                raise InputError(f"There is no log file at {text}. {advice}")
            files += matches
        for path, name in sorted(files, key=_natural_order):
            if (real := path.resolve()) not in found:
                found[real] = (path, str(path), _claim_name(name, path, names), split)
            elif (first := found[real][-1]) != split:
                raise InputError(f"{path} is in source.{first} and source.{key}. Keep it in one.")
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda file: Input.of(*file), found.values()))


def _expand(text: str, output: Path) -> list[tuple[Path, str]]:
    """The files that one argument stands for, each with its name below the argument's folder."""
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on ~nobody)
    if path.is_dir():
        root, matches = path, [path]
    elif path.exists():
        return [(path, path.name)]
    else:
        root = next((parent for parent in path.parents if parent.is_dir()), Path())
        pattern = str(path.relative_to(root))
        matches = [root / m for m in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    holds_logs = root.resolve().is_relative_to(output)  # as with --out .
    written = [output / name for name in (TABLES, MANIFEST, "run")] if holds_logs else [output]
    return [
        (file, file.relative_to(root).as_posix())
        for match in matches
        if not (_NOT_A_LOG.fullmatch(match.name) and path.name.strip("*") == "")
        for file in _walk(match, root, written)
    ]


def _walk(path: Path, root: Path, written: list[Path]) -> Iterator[Path]:
    if any(map(path.resolve().is_relative_to, written)):
        return
    if (path != root and (path / SWEEP_MARKER).exists()) or is_signed(path, RECOMMENDATIONS):
        return
    if not path.is_dir():
        yield path
        return
    for child in path.iterdir():
        if not _NOT_A_LOG.fullmatch(child.name):
            yield from _walk(child, root, written)


def _claim_name(name: str, path: Path, taken: set[str]) -> str:
    """`name`, or as much more of the path as it takes to tell this file from earlier ones."""
    parts = path.absolute().parts
    options = [name, *("/".join(parts[-depth:]) for depth in range(2, len(parts) + 1))]
    name = next(option for option in options if option not in taken)
    taken.add(name)
    return os.fsencode(name).decode(errors="replace")


def _natural_order(file: tuple[Path, str]) -> tuple[list[str | int], str, str]:
    """day2 before day10."""
    path = os.path.abspath(file[0])  # noqa: PTH100 (a link sorts by its own name)
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], path, file[1]
