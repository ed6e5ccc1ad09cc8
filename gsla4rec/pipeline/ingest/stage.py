"""Reads a whole log: one task for each input, then the checks and steps that span inputs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from gsla4rec.common.errors import InputError
from gsla4rec.common.progress import log
from gsla4rec.pipeline.buckets import Partition, file_groups, make_buckets, run_shuffle
from gsla4rec.pipeline.ingest import checks
from gsla4rec.pipeline.ingest.inputs import Input, open_inputs
from gsla4rec.pipeline.ingest.notes import add_notes
from gsla4rec.pipeline.ingest.time_checks import are_coarse, check_direction, far_months
from gsla4rec.pipeline.ingest.time_formats import MONTH_FIRST, check_time_format, settle_day_order
from gsla4rec.pipeline.runner.markers import Output
from gsla4rec.pipeline.runner.store import Stage, Store, parts_of
from gsla4rec.settings.source import PATH_KEYS, Source, session_gap
from gsla4rec.tables.artifacts import Part

_TASKS = "gsla4rec.pipeline.ingest.convert"
DIVIDE = Stage("partitions", f"{_TASKS}:divide_input", version=2, sql=("ingest",))
CONVERT = Stage("events", f"{_TASKS}:convert_input", version=9, sql=("ingest",))
SAMPLE_USERS = Stage("user_samples", f"{_TASKS}:sample_users", 1, sql=("ingest",), interim=True)
COMPARE_USERS = Stage("per_user", f"{_TASKS}:compare_users", version=1, sql=("ingest",))
NUMBER_SESSIONS = Stage(
    "pauses", "gsla4rec.pipeline.ingest.gaps:number_sessions", version=3, interim=True
)
NAME_SESSIONS = Stage("events", "gsla4rec.pipeline.ingest.gaps:name_sessions", version=5)
NO_REJECTS = Stage("rejects", "gsla4rec.pipeline.ingest.schemas:write_no_rejects", version=1)

ROLES = ("session", "user", "item", "time", "order")
LARGE_BYTES = 64 << 20  # a larger file is divided among tasks, where its format allows
SAMPLED_FILES = 4  # the first so many show whether session ids are per user


@dataclass(frozen=True)
class Events:
    """A log's events. Their order in the files is by part, and then by `row`."""

    outputs: list[Output]  # of every task, with only the parts of `rejects`
    parts: list[Part]
    splits: list[str | None]  # of each part, for files already split
    buckets: dict[str | None, list[Partition]]  # by those splits
    inputs: list[dict[str, Any]]
    columns: dict[str, str | None]  # role: the column or expression that fills it
    kept: tuple[str, ...]  # the further per-click columns of `parts`, after `row`; all text
    gap: str | None  # the pause at which sessions were cut, if they were
    counts: dict[str, Any]
    has_coarse_times: bool  # or none, so that a row sent twice looks like a real repeat


def read_events(
    store: Store, source: Source, frames: Sequence[Any] = (), may_overlap: bool = False
) -> Events:
    """Read `frames`, or else the files that `source` names. Unless they `may_overlap`, a copy of
    a file is refused."""
    check_time_format(source.time_format)
    checks.check_kept_names(source.keep)
    with open_inputs(store, source, frames) as inputs:
        return _read(store, source, inputs, may_overlap)


def _read(store: Store, source: Source, inputs: list[Input], may_overlap: bool) -> Events:
    earlier_tasks = len(store.used)
    converted = _convert(store, source, inputs)
    notes = {file: output.notes for file, output in converted.items()}
    checks.check_same_id_spelling(notes)
    checks.check_rejects(notes, source.max_rejected)
    if not may_overlap:
        checks.check_no_copies(converted)

    total = add_notes(notes.values())
    checks.check_same_division(total["divided"])
    if source.newest_first is None:
        check_direction(total["time_steps"])
    chosen = total["columns"]
    by_split = {
        split: parts_of([converted[file] for file in converted if file.split == split], "events")
        for split in dict.fromkeys(file.split for file in converted)
    }
    if source.newest_first:  # each part's rows are reversed already
        by_split = {split: parts[::-1] for split, parts in by_split.items()}
    if source.gap and "time" not in chosen:
        raise InputError("--gap cuts sessions at pauses, but the log has no time. Try --time.")
    if gap := session_gap(source.gap, chosen):
        by_split = {s: _cut_sessions(store, parts, gap, s) for s, parts in by_split.items()}
    kept_columns = tuple(total["kept_columns"])
    columns = ("session", "item", "time", *({"order"} & chosen.keys()), *kept_columns)
    buckets = {s: make_buckets(store, parts, columns) for s, parts in by_split.items()}
    rejects = set(parts_of(converted.values(), "rejects") or store.run(NO_REJECTS, [{}])[0].parts)
    outputs = [
        replace(output, parts=[part for part in output.parts if part in rejects])
        for output in list(store.used.values())[earlier_tasks:]
    ]

    parts = [part for parts in by_split.values() for part in parts]
    roles = ", ".join(f"{role}: {chosen[role]}" for role in ROLES if role in chosen)
    log.info("Read %s events (%s).", f"{total['kept']:,}", roles)
    if total["warning"]:
        log.warning("%s", total["warning"])
    if total["rejected"]:
        log.warning("%s", checks.describe_rejects(notes))
    return Events(
        outputs=outputs,
        parts=parts,
        splits=[split for split, parts in by_split.items() for _ in parts],
        buckets=buckets,
        inputs=[
            {"path": file.label, "size": file.size, "checksum": file.checksum, "rows": note["read"]}
            for file, note in notes.items()
        ],
        columns={role: chosen.get(role) for role in ROLES},
        kept=kept_columns,
        gap=gap,
        counts={
            "read": total["read"],
            "kept": total["kept"],
            "dropped": dict(sorted(total["dropped"].items())),
        },
        has_coarse_times=are_coarse(total["resolution"]),
    )


def _convert(store: Store, source: Source, inputs: list[Input]) -> dict[Input, Output]:
    """Each input that is not empty. It is read again if the whole log shows another reading."""
    # Settings that do not change how one file is read stay out of its key.
    unused = (*PATH_KEYS, "gap", "max_rejected", "download", "reject_far_times")
    per_file = replace(source, **{key: getattr(Source, key) for key in unused})
    large = [file for file in inputs if file.size > LARGE_BYTES]
    divided = store.run(DIVIDE, [{"file": file, "source": per_file} for file in large])
    partitions = dict.fromkeys(inputs, (None,)) | {
        file: output.notes["partitions"] for file, output in zip(large, divided, strict=True)
    }

    def run(files: Collection[Input], far: Collection[int] = ()) -> dict[Input, Output]:
        tasks = [
            {"file": file, "source": per_file, "partition": partition}
            | {"far_months": sorted(m for m in far if str(m) in outputs[file].notes["months"])}
            for file in files
            for partition in partitions[file]
        ]
        done = iter(store.run(CONVERT, tasks))
        return {file: _join([*islice(done, len(partitions[file]))]) for file in files}

    outputs: dict[Input, Output] = {file: out for file, out in run(inputs).items() if out.notes}
    if not outputs:
        raise InputError(f"Every file of the log is empty, such as {inputs[0].label}.")
    checks.check_same_columns({file: output.notes for file, output in outputs.items()})

    # 01/02/2024 is read day first until the whole log has shown which order it has.
    dated = [file for file in outputs if outputs[file].notes["day_order"]]
    examples = {
        order: f"'{date}' ({file.label})"
        for file in reversed(dated)
        for order, date in outputs[file].notes["day_order"].items()
    }
    if not source.time_format and settle_day_order(examples) == MONTH_FIRST:
        per_file = replace(per_file, time_format=MONTH_FIRST)
        outputs |= run(dated)
    if _are_per_user(store, per_file, outputs):
        per_file = replace(per_file, sessions_per_user=True)
        outputs = run(outputs)
    if source.reject_far_times:
        far = far_months(add_notes(output.notes for output in outputs.values())["months"])
        names = set(map(str, far))
        outputs |= run(
            [f for f, output in outputs.items() if names & {*output.notes["months"]}], far
        )
    return outputs


def _are_per_user(store: Store, source: Source, outputs: dict[Input, Output]) -> bool:
    """Whether the first files' clicks show that different users have the same session ids."""
    files = [
        file for file, out in outputs.items() if out.notes["session_user"] and out.notes["kept"]
    ]
    tasks = [{"file": file, "source": source} for file in files if file.split == files[0].split]
    if not (samples := parts_of(store.run(SAMPLE_USERS, tasks[:SAMPLED_FILES]), "user_samples")):
        return False
    if per_user := store.run(COMPARE_USERS, [{"samples": samples}])[0].notes["per_user"]:
        log.warning(
            "Different users have the same session ids, so a session is told by its user and its "
            "id. If users do share sessions, set source.sessions_per_user=false."
        )
    return per_user


def _join(outputs: list[Output]) -> Output:
    """The outputs of a file's partitions, as if one task had read them all."""
    parts = [part for output in outputs for part in output.parts]
    return replace(outputs[0], parts=parts, notes=add_notes(output.notes for output in outputs))


def _cut_sessions(store: Store, parts: list[Part], gap: str, split: str | None) -> list[Part]:
    """`parts` hold a user or a session in `session`. Their clicks come out in the same order."""
    groups = file_groups(parts)
    cut = {"gap": gap, "first_files": list(groups)}
    tasks = [cut | {"bucket": bucket} for bucket in make_buckets(store, parts, ("session", "time"))]
    numbers = run_shuffle(store, NUMBER_SESSIONS, tasks, len(groups))
    renames = [
        {"parts": group, "first_file": first, "numbers": own, "split": split}
        for (first, group), own in zip(groups.items(), numbers, strict=True)
    ]
    return parts_of(store.run(NAME_SESSIONS, renames), "events")
