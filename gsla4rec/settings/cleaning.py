"""Which clicks are kept, and where time is cut."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from gsla4rec.common.errors import InputError
from gsla4rec.settings.section import (
    Count,
    Duration,
    Moment,
    Range,
    Section,
    Share,
    is_moment,
    to_datetime,
    to_timedelta,
)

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
    test: Share | Duration | Moment = 0.1
    valid: Share | Duration | Moment = 0.1
    valid_from: Literal["latest", "random"] = "latest"
    seed: int = 0  # of the random draw
    window: Duration | None = None  # how far back from the test cut training goes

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
                f"{kind_of(self.valid)} {self.valid}. Give a share such as 0.1."
            )
        valid, test = self.valid, self.test
        if is_moment(valid) and is_moment(test) and to_datetime(valid) >= to_datetime(test):
            raise InputError(
                f"split.valid={valid} is not before split.test={test}. Validation comes first, "
                "so give it an earlier date."
            )
        if self.window and not to_timedelta(self.window):
            raise InputError(
                f"split.window={self.window} leaves nothing to train on. Give a duration such "
                "as 30d, or null for no window."
            )


def kind_of(period: str) -> str:
    """What a message calls a setting of `Split` that is text."""
    return "date" if is_moment(period) else "duration"
