"""This process's place among those that torchrun started."""

import os

from gsla4rec.common.errors import InputError


def is_one_of_several() -> bool:
    return os.environ.get("WORLD_SIZE", "1") not in ("", "1")


def speaks_for_all() -> bool:
    return not is_one_of_several() or os.environ.get("RANK") == "0"


def require_one_process(verb: str) -> None:
    if is_one_of_several():
        raise InputError(
            f"`{verb}` is for one process. Run `gsla4rec prepare`, and then `gsla4rec train` "
            "under torchrun."
        )
