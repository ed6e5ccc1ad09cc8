"""Runs one function in a fresh process, in our environment or a peer's, so needs no library."""

import json
import sys
from pathlib import Path
from pkgutil import resolve_name

if __name__ == "__main__":
    function, arguments, answer = sys.argv[1:]
    Path(answer).write_text(json.dumps(resolve_name(function)(**json.loads(arguments))))
