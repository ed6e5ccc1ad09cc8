"""Which clicks are kept, and where time is cut."""

from dataclasses import dataclass
from typing import Annotated, Literal

from gsla4rec.settings.section import Count, Duration, Range, Section, Share


@dataclass(frozen=True)
class Clean(Section):
    min_session_length: Annotated[int, Range(2)] = 2
    min_item_clicks: Count | None = None  # 5, or 1 for files already split
    recipe: Literal["strict", "literature"] = "strict"


@dataclass(frozen=True)
class Split(Section):
    test: Share | Duration = 0.1
    valid: Share | Duration = 0.1
