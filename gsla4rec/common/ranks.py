"""This process's rank among those that torchrun started."""

import os

from gsla4rec.common.errors import InputError


def is_one_of_several() -> bool:
    return os.environ.get("WORLD_SIZE", "1") not in ("", "1")


def is_first_rank() -> bool:
    return not is_one_of_several() or os.environ.get("RANK") == "0"


def share_of_host() -> slice:
    """This rank's share of a list of work that each host has to do once."""
    if not is_one_of_several() or "LOCAL_WORLD_SIZE" not in os.environ:
        return slice(None)
    return slice(int(os.environ["LOCAL_RANK"]), None, int(os.environ["LOCAL_WORLD_SIZE"]))


def require_one_process(verb: str) -> None:
    if is_one_of_several():
        raise InputError(
            f"`{verb}` is for one process. Run `gsla4rec prepare`, and then `gsla4rec train` "
            "under torchrun."
        )
