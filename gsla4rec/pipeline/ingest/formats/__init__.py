"""Opens a file of any supported format as a `Log`."""

import re
from pathlib import Path

from gsla4rec.common.errors import InputError
from gsla4rec.pipeline.ingest.formats.delimited import DelimitedLog
from gsla4rec.pipeline.ingest.formats.json_lines import JsonLog
from gsla4rec.pipeline.ingest.formats.log import Log
from gsla4rec.pipeline.ingest.formats.parquet import ParquetLog
from gsla4rec.pipeline.ingest.formats.pickled import PickledLog
from gsla4rec.pipeline.ingest.formats.text import TextFile
from gsla4rec.settings.source import Source

_PICKLE = re.compile(rb"\x80[\x02-\x05]|\(+lp\d+\n")
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"')
_UNSUPPORTED = {
    b"PK\x03\x04": "a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"ORC\n": "an ORC file. Save it as Parquet",
    b"Obj\x01": "an Avro file. Save it as Parquet",
    b"ARROW1": "an Arrow file. Save it as Parquet",
}


def open_log(path: Path, source: Source) -> Log:
    """The format is told from the content, since `.txt` and `.dat` files hold all kinds."""
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"PAR1"):
        return ParquetLog(path)
    if _PICKLE.match(start):
        return PickledLog(path)
    for magic, advice in _UNSUPPORTED.items():
        if start.startswith(magic):
            raise InputError(f"This is {advice}.")
    text = TextFile(path, source.encoding)
    if _JSON.match(text.first.data) or {".jsonl", ".ndjson"} & {s.lower() for s in path.suffixes}:
        return JsonLog(text)
    return DelimitedLog(text, source)
