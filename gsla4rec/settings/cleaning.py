"""Which clicks are kept, and where time is cut."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from gsla4rec.common.errors import InputError
from gsla4rec.settings.section import Count, Duration, Range, Section, Share

LONGEST_SESSION = 1_000_000

Length = Annotated[int, Range(2, LONGEST_SESSION)]

# As in the literature's recipe, and in folders of formats 1 and 2.
NO_DIRT_RULES: dict[str, Any] = {
    "drop_duplicates": False,
    "drop_robots": False,
    "skip_trained": False,
    "max_dropped": 1,
}


@dataclass(frozen=True)
class Clean(Section):
    min_session_length: Length = 2
    max_session_length: Length | None = None
    min_item_clicks: Count | None = None  # 5, or 1 for files already split
    collapse_repeats: bool = False
    drop_duplicates: bool = True
    drop_robots: bool = True
    skip_trained: bool = True  # no sample of a held-out file has a target that was trained on
    max_dropped: Share = 0.5  # by one rule
    recipe: Literal["strict", "literature"] = "strict"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_session_length and self.max_session_length < self.min_session_length:
            raise InputError(
                f"clean.max_session_length is {self.max_session_length}, below "
                f"clean.min_session_length ({self.min_session_length}). Raise it."
            )


@dataclass(frozen=True)
class Split(Section):
    test: Share | Duration = 0.1
    valid: Share | Duration = 0.1
    valid_from: Literal["latest", "random"] = "latest"
    seed: int = 0  # of the random draw

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, value in (("test", self.test), ("valid", self.valid)):
            if value == 1:
                raise InputError(
                    f"split.{key} is 1, the share of all sessions, which leaves none to train on. "
                    "Give a share such as 0.1, or a duration such as 1d."
                )
        if self.valid_from == "random" and isinstance(self.valid, str):
            raise InputError(
                f"split.valid_from=random draws a share of the sessions, but split.valid is the "
                f"duration {self.valid}. Give a share such as 0.1."
            )
