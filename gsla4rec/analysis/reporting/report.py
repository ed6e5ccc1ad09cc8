"""`report`: finds what a folder holds, measures it, and lays out the page."""

import os
from dataclasses import asdict
from typing import Any

from gsla4rec.analysis.reporting.findings import HEADLINE_MEASURES, check_data, check_model
from gsla4rec.analysis.reporting.measures import measure
from gsla4rec.analysis.reporting.page import Finding, Page, require_writable
from gsla4rec.analysis.reporting.sections import data_section, model_section, neighbors_section
from gsla4rec.common.errors import InputError
from gsla4rec.settings.resources import Resources
from gsla4rec.storage.urls import Location, locate
from gsla4rec.tables.artifacts import MANIFEST, RUN_RECORD, Artifacts, Data
lazy from gsla4rec.serving.evaluate import evaluate
lazy from gsla4rec.training.run import Run


def report(
    source: Data,
    out: str | os.PathLike[str],
    *,
    data: Data | None = None,
    no_run: bool = False,
    device: str = "auto",
    threads: int | None = None,
) -> dict[str, Any]:
    """Write one HTML page on a prepared folder or a run, and return its path and its findings.

    A prepared folder is shown with the run in its `run` folder, unless `no_run`. `data` names a
    run's prepared folder if it is no longer where the run was trained from.
    """
    require_writable(out)
    cores = Resources.of(threads).threads
    root = source.root if isinstance(source, Artifacts) else locate(source).absolute()
    artifacts, run = _open(root, data, no_run)
    figures: dict[str, Any] = {}
    findings, sections, evaluation = [], [], None
    if run:
        try:
            artifacts = run.artifacts(data or artifacts)
        except InputError as error:
            if data:
                raise
            findings.append(Finding("The run cannot be evaluated.", str(error)))
        if artifacts and not findings and (split := artifacts.held_out_split()):
            evaluation = evaluate(run, split, data=artifacts, device=device, threads=threads)
            for name in HEADLINE_MEASURES:
                figures[f"{name} on {split}"] = f"{evaluation['metrics'][name]:.2f}%"
            findings += check_model(evaluation)
        sections.append(model_section(run.record["training"], evaluation))
    if artifacts:
        measures = measure(artifacts, cores)
        for table in ("events", "sessions", "items"):
            figures[table.title()] = artifacts.manifest["tables"][table]["rows"]
        figures["Samples"] = artifacts.manifest["funnel"]["prefixes"]["kept"]
        findings += check_data(measures)
        sections += [data_section(measures), neighbors_section(measures)]
    record, kind = (run.record, "run") if run else (measures.manifest, "prepared folder")
    preset = f", with the {record['preset']} preset" if record["preset"] else ""
    title = record["dataset"] or (artifacts.root if artifacts else root).name
    page = Page(title, sections, f"A GSLA4Rec {kind}{preset}", [*figures.items()], findings)
    return {"report": str(page.write(out)), "findings": [*map(asdict, findings)]}


def _open(root: Location, data: Data | None, no_run: bool) -> tuple[Artifacts | None, Run | None]:
    """The prepared folder and the run at `root`. It has at least one of them."""
    is_run, is_prepared = (root / RUN_RECORD).is_file(), (root / MANIFEST).is_file()
    if not is_run and not is_prepared:
        raise InputError(
            f"{root} has no {MANIFEST} and no {RUN_RECORD}. "
            "Name a folder that `gsla4rec prepare` or `gsla4rec train` finished."
        )
    if data is not None and not is_run:
        raise InputError(f"--data goes with a run, and {root} is a prepared folder.")
    if no_run and not is_prepared:
        raise InputError(f"--no-run goes with a prepared folder, and {root} is a run.")
    folder = root if is_run else root / "run"
    has_run = not no_run and (folder / RUN_RECORD).is_file()
    return Artifacts.load(root) if is_prepared else None, Run.load(folder) if has_run else None
