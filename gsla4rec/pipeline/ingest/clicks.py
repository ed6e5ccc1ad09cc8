"""Sorts raw rows into events, rejects, and rows that the user's filter leaves out."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.pipeline.ingest.columns import Column
from gsla4rec.pipeline.ingest.expressions import Expression
from gsla4rec.pipeline.ingest.formats.log import Rows
from gsla4rec.pipeline.ingest.ids import is_rounded, look_like_floats, to_ids, to_text
from gsla4rec.pipeline.ingest.lists import expand
from gsla4rec.pipeline.ingest.notes import Notes
from gsla4rec.pipeline.ingest.roles import Roles
from gsla4rec.pipeline.ingest.schemas import EVENTS, ORDER, REJECTS, TIME
from gsla4rec.pipeline.ingest.times import Times, read_order, read_times
from gsla4rec.settings.source import Source

_NO_REJECTS = REJECTS.empty_table()


class ClickReader:
    """Applies one file's roles and the filter to any batch of it."""

    def __init__(self, name: str, roles: Roles, source: Source) -> None:
        self._name, self._roles, self._time_format = name, roles, source.time_format
        chosen = roles.chosen | ({"where": source.where} if source.where else {})
        self._values = {
            key: value
            if isinstance(value, Column)
            else Expression(key, value, tuple(roles.columns))
            for key, value in chosen.items()
        }

    def columns(self) -> list[str]:
        """The columns that have to be read."""
        names = list(self._roles.unnest)
        for value in [*self._values.values(), *self._roles.kept.values()]:
            names += [value.path[0]] if isinstance(value, Column) else value.inputs()
        return list(dict.fromkeys(names))

    def read(self, rows: Rows) -> tuple[pa.Table, pa.Table, Notes]:
        """One batch's events and rejects."""
        dropped = Counter(malformed_row=len(rows.malformed))
        if self._roles.unnest:
            lists, rows = len(rows.lines), expand(rows, self._roles.unnest)
            dropped["empty_list"] = lists - len(np.unique(rows.lines))
        read = len(rows.lines) + dropped.total()
        if "where" in self._values:
            wanted = self._value("where", rows).fill_null(False).to_numpy(zero_copy_only=False)
            dropped["filtered_out"] = int(np.count_nonzero(~wanted))
            rows = Rows(rows.table.filter(wanted), rows.lines[wanted], rows.malformed)

        owner = "user" if "user" in self._values else "session"
        raw = {role: self._value(role, rows) for role in self._values if role != "where"}
        session = to_ids(raw[owner], owner) if owner in raw else self._session_per_line(rows)
        item = to_ids(raw["item"], "item")
        time, order = Times(pa.nulls(len(item), TIME), {}), Times(pa.nulls(len(item), ORDER), {})
        faults = {f"no_{owner}": _is_null(session), "no_item": _is_null(item)}
        faults["rounded_id"] = is_rounded(session) | is_rounded(item)
        if "time" in raw:
            time = read_times(raw["time"], self._time_format)
            faults["unreadable_time"] = _is_null(time.values)
        if "order" in raw:
            order = read_order(raw["order"], self._time_format)
            faults["unreadable_order"] = _is_null(order.values)

        events = pa.table([session, item, time.values, order.values], names=EVENTS.names[:-1])
        for name, column in self._roles.kept.items():
            events = events.append_column(name, to_text(column.values_in(rows.table)))
        bad = np.logical_or.reduce(list(faults.values()))
        rejects = _NO_REJECTS
        if bad.any() or rows.malformed:
            reasons = np.select([fault[bad] for fault in faults.values()], list(faults), "")
            dropped.update(reasons.tolist())
            found = raw | {"session": session, "item": item}
            rejects = self._rejects(rows, bad, reasons, found)
            events = events.filter(~bad)
        events = events.add_column(
            EVENTS.get_field_index("row"), "row", pa.array(np.arange(len(events)))
        )
        notes = {
            "columns": {role: str(value) for role, value in self._roles.chosen.items()},
            "kept_columns": list(self._roles.kept),
            "read": read,
            "kept": len(events),
            "rejected": len(rejects),
            "dropped": +dropped,
            "first_reject": next(iter(rejects[:1].to_pylist()), None),
            "day_order": time.day_order | order.day_order,
            "float_ids": {k: look_like_floats(events[k]) for k in ("session", "item") if events},
        }
        return events, rejects, notes

    def _value(self, key: str, rows: Rows) -> pa.Array:
        value = self._values[key]
        if isinstance(value, Expression):
            return value.evaluate(rows.table).combine_chunks()
        return value.values_in(rows.table)

    def _session_per_line(self, rows: Rows) -> pa.Array:
        return pc.binary_join_element_wise(self._name, to_text(pa.array(rows.lines)), ":")

    def _rejects(
        self, rows: Rows, bad: np.ndarray, reasons: np.ndarray, found: dict[str, pa.Array]
    ) -> pa.Table:
        faulty = {"line": rows.lines[bad], "reason": pa.array(reasons, pa.string())} | {
            role: to_text(found[role].filter(bad)) for role in REJECTS.names if role in found
        }
        malformed = [
            {"line": line, "reason": "malformed_row", "text": text[:1000]}
            for line, text in rows.malformed.items()
        ]
        rejects = pa.concat_tables(
            [pa.Table.from_pylist(malformed, REJECTS), pa.table(faulty)], promote_options="default"
        )
        return rejects.sort_by("line").set_column(0, "file", pa.repeat(self._name, len(rejects)))


def _is_null(column: pa.Array) -> np.ndarray:
    return column.is_null().to_numpy(zero_copy_only=False)
