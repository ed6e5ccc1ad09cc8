"""The column names that logs usually have."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain


@lru_cache(maxsize=4096)
def simplify(name: str) -> str:
    """`Item ID`, `itemId` and `item_id` are one name."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _names(text: str) -> frozenset[str]:
    return frozenset(map(simplify, text.split()))


RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")  # no part of the name
ITEM_LISTS = _names("items item_ids item_list item_id_list item_seq product_ids")
PREFIX_LISTS = _names("prefix prev_items previous_items item_id_list item_list item_seq")
NEXT_ITEMS = _names("next_item next_item_id target_item target_item_id")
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
# Trackers number these within a user.
PER_USER_SESSIONS = [
    _names("ga_session_id"),
    _names("ga_session_number domain_sessionidx session_number visit_number visit_num"),
]
# Each role's names, the preferred first. A device's id is there before its user logs in.
PREFERRED = {
    "session": [
        USUAL["session"],
        _names("domain_sessionid idvisit session_uuid session_id_hash session_hash sess_id"),
    ],
    "user": [
        _names("user_pseudo_id domain_userid anonymous_id full_visitor_id idvisitor"),
        USUAL["user"],
        _names("distinct_id"),
        _names("device_id cookie_id"),
    ],
    "item": [USUAL["item"], _names("product_sku product_sku_hash")],
    "time": [
        USUAL["time"],
        _names("derived_tstamp server_timestamp_epoch_ms"),
        _names("collector_tstamp server_time"),
    ],
}
ALL_USUAL = frozenset[str]().union(*USUAL.values(), *chain(*PREFERRED.values()), PREFIX_LISTS)
