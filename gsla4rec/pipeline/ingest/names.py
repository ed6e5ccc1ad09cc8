"""The column names that logs usually have."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def simplify(name: str) -> str:
    """`Item ID`, `itemId` and `item_id` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _names(text: str) -> frozenset[str]:
    return frozenset(map(simplify, text.split()))


RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")  # no part of the name
ITEM_LISTS = _names("items item_ids item_list item_id_list item_seq product_ids")
TIME_LISTS = _names("times timestamps")
USUAL = {
    "session": _names("session session_id session_key sid user_session visit visit_id"),
    "user": _names("user user_id uid visitor visitor_id customer customer_id client_id"),
    "item": ITEM_LISTS
    | _names(
        "item item_id iid product product_id sku sku_id asin aid article article_id "
        "click_article_id content_id track_id song_id video_id movie_id"
    ),
    "time": TIME_LISTS
    | _names(
        "time timestamp ts datetime date event_time event_timestamp event_date click_time "
        "click_timestamp created_at"
    ),
    "order": _names("timeframe"),
}
# Beside a time, these tend to mean something else, such as a rank in a list of results.
ORDER_WITHOUT_TIME = _names("position pos step")
ALL_USUAL = frozenset[str]().union(*USUAL.values())
