"""Sorts raw rows into events, rejects, and rows that the user's filter leaves out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gsla4rec.pipeline.ingest.columns import Column
from gsla4rec.pipeline.ingest.expressions import Expression
from gsla4rec.pipeline.ingest.formats.log import Rows
from gsla4rec.pipeline.ingest.ids import is_rounded, look_like_floats, to_ids, to_text
from gsla4rec.pipeline.ingest.inputs import Input
from gsla4rec.pipeline.ingest.lists import expand
from gsla4rec.pipeline.ingest.notes import Notes
from gsla4rec.pipeline.ingest.roles import Roles
from gsla4rec.pipeline.ingest.schemas import EVENTS, ORDER, REJECTS, TIME
from gsla4rec.pipeline.ingest.time_checks import MONTH
from gsla4rec.pipeline.ingest.times import (
    Times,
    count_months,
    count_resolution,
    read_order,
    read_times,
    time_steps,
)
from gsla4rec.settings.source import Source

_NO_REJECTS = REJECTS.empty_table()
_IDS = ("session", "user", "item")
_UNIQUE_LENGTH = 9


class ClickReader:
    """Applies one file's roles and the filter to any batch of it."""

    def __init__(
        self, file: Input, roles: Roles, source: Source, far_months: Sequence[int] = ()
    ) -> None:
        self._name, self._roles, self._source = file.name, roles, source
        self._constants, self._far_months = file.partition_columns, far_months

        def bind(key: str, value: Column | str) -> Column | Expression:
            return value if isinstance(value, Column) else Expression(key, value, roles.columns)

        self._values = {role: bind(role, value) for role, value in roles.chosen.items()}
        self._kept = {name: bind(name, value) for name, value in roles.kept.items()}
        self._where = bind("where", source.where) if source.where else None

    def columns(self, schema: pa.Schema) -> list[str]:
        """The file's columns that have to be read."""
        names = list(self._roles.unnest)
        for value in filter(None, [*self._values.values(), *self._kept.values(), self._where]):
            names += [value.path[0]] if isinstance(value, Column) else value.inputs
        return [name for name in dict.fromkeys(names) if name in schema.names] or schema.names[:1]

    def read(self, rows: Rows) -> tuple[pa.Table, pa.Table, Notes]:
        """One batch's events and rejects."""
        dropped, divided = Counter(malformed_row=len(rows.malformed)), Counter[str]()

        def evaluate(value: Column | Expression) -> pa.Array:
            if isinstance(value, Column):
                return value.values_in(rows.table)
            values, types = value.evaluate(rows.table)
            divided.update(types)
            return values

        rows = self._with_partition_columns(rows)
        if self._roles.unnest:
            rows, left_out = expand(rows, self._roles.unnest, self._source.padding)
            dropped.update(left_out)
        read = len(rows.lines) + dropped.total()
        if self._where:
            wanted = evaluate(self._where).fill_null(False).to_numpy(zero_copy_only=False)
            rows, dropped["filtered_out"] = rows.filter(wanted), int(np.count_nonzero(~wanted))

        raw = {role: evaluate(value) for role, value in self._values.items()}
        if not raw.keys() & {"session", "user"}:
            raw["session"] = self._session_per_line(rows)
        events, faults, day_order = self._convert(raw)
        for name, value in self._kept.items():
            events = events.append_column(name, to_text(evaluate(value)))
        bad = np.logical_or.reduce(list(faults.values()))
        rejects = _NO_REJECTS
        if bad.any() or rows.malformed:
            reasons = np.select([fault[bad] for fault in faults.values()], list(faults), "")
            dropped.update(reasons.tolist())
            rejects = self._rejects(rows, bad, reasons, {"session": raw.get("user")} | raw)
            events = events.filter(~bad)
        # The items of one list may share a time, though their session has several.
        resolution = count_resolution(events, rows.lines[~bad] if self._roles.unnest else None)
        if self._source.newest_first:
            events = events[::-1]
        numbers = pa.array(np.arange(len(events)))
        events = events.add_column(EVENTS.get_field_index("row"), "row", numbers)

        times = events["time"].drop_null().cast(pa.int64()).to_numpy()
        in_file_order = "order" not in raw and not self._roles.unnest
        notes = {
            "columns": {role: str(value) for role, value in self._roles.chosen.items()},
            "kept_columns": list(self._kept),
            "session_user": str(self._roles.session_user or ""),
            "warning": self._roles.warning,
            "read": read,
            "kept": len(events),
            "rejected": len(rejects),
            "dropped": +dropped,
            "first_reject": next(iter(rejects[:1].to_pylist()), None),
            "day_order": day_order,
            "months": count_months(times),
            "time_steps": time_steps(times) if in_file_order else {},
            "resolution": resolution,
            "divided": divided,
            "float_ids": {k: look_like_floats(events[k]) for k in ("session", "item") if events},
        }
        return events, rejects, notes

    def _convert(
        self, raw: dict[str, pa.Array]
    ) -> tuple[pa.Table, dict[str, np.ndarray], dict[str, str]]:
        """The roles as typed columns, the rows with each fault, and examples of the day order."""
        source = self._source
        ids = {role: to_ids(raw[role], role, source.missing_ids) for role in _IDS if role in raw}
        faults = {f"no_{role}": _is_null(values) for role, values in ids.items()}
        faults["rounded_id"] = np.logical_or.reduce(list(map(is_rounded, ids.values())))
        session, item = ids.get("session", ids.get("user")), ids["item"]
        if "session" in ids and "user" in ids:
            # An anonymous session is kept, unless its id is so short that others share it.
            faults["no_user"] &= pc.binary_length(session).fill_null(0).to_numpy() < _UNIQUE_LENGTH
            session = pc.binary_join_element_wise(ids["user"].fill_null(""), session, "#")
        time, order = Times(pa.nulls(len(item), TIME), {}), Times(pa.nulls(len(item), ORDER), {})
        if "time" in raw:
            time = read_times(raw["time"], source.time_format)
            faults["unreadable_time"] = _is_null(time.values)
        if self._far_months:
            months = time.values.cast(pa.int64()).fill_null(0).to_numpy() // MONTH
            faults["far_time"] = np.isin(months, self._far_months)
        if "order" in raw:
            order = read_order(raw["order"], source.time_format)
            faults["unreadable_order"] = _is_null(order.values)
        events = pa.table([session, item, time.values, order.values], names=EVENTS.names[:-1])
        return events, faults, time.day_order | order.day_order

    def _with_partition_columns(self, rows: Rows) -> Rows:
        table = rows.table
        for name, value in self._constants.items():
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(pa.scalar(value, "string"), len(table)))
        return replace(rows, table=table)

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
