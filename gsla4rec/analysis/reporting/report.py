"""`report`: finds what a folder holds, measures it, and lays out the page."""

import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from gsla4rec.analysis.reporting.findings import HEADLINE_MEASURES, check_data, check_model
from gsla4rec.analysis.reporting.measures import Measures, measure
from gsla4rec.analysis.reporting.page import Finding, Page, require_writable
from gsla4rec.analysis.reporting.sections.data import data_section
from gsla4rec.analysis.reporting.sections.model import model_section
from gsla4rec.analysis.reporting.sections.neighbors import neighbors_section
from gsla4rec.common.errors import InputError
from gsla4rec.settings.resources import Resources
from gsla4rec.storage.urls import Location, locate
from gsla4rec.tables.artifacts import MANIFEST, RUN_RECORD, Artifacts

if TYPE_CHECKING:
    from gsla4rec.training.run import Run


@dataclass(frozen=True)
class Subject:
    """What a page shows. `mismatch` says why the run cannot be scored on its data."""

    artifacts: Artifacts | None
    run: Run | None = None
    mismatch: str | None = None


def report(
    source: Artifacts | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    data: Artifacts | str | os.PathLike[str] | None = None,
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
    subject = _find_subject(root, data, no_run)
    measures = measure(subject.artifacts, cores) if subject.artifacts else None
    page = _lay_out(root, subject, measures, _evaluate(subject, device, threads))
    findings = [asdict(finding) for finding in page.findings or ()]
    return {"report": str(page.write(out)), "findings": findings}


def _find_subject(
    root: Location, data: Artifacts | str | os.PathLike[str] | None, no_run: bool
) -> Subject:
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
    artifacts = Artifacts.load(root) if is_prepared else None
    home = root if is_run else root / "run"
    if no_run or not (home / RUN_RECORD).is_file():
        return Subject(artifacts)

    from gsla4rec.training.run import Run

    run = Run.load(home)
    if data is not None:
        return Subject(run.artifacts(data), run)
    try:
        return Subject(run.artifacts(artifacts), run)
    except InputError as error:
        return Subject(artifacts, run, str(error))


def _evaluate(subject: Subject, device: str, threads: int | None) -> dict[str, Any] | None:
    split = subject.artifacts.held_out_split() if subject.artifacts else None
    if not (subject.run and split) or subject.mismatch:
        return None
    from gsla4rec.evaluation.evaluate import evaluate

    return evaluate(subject.run, split, data=subject.artifacts, device=device, threads=threads)


def _lay_out(
    root: Location, subject: Subject, measures: Measures | None, evaluation: dict[str, Any] | None
) -> Page:
    figures: list[tuple[str, Any]] = []
    findings, sections = [], []
    if subject.mismatch:
        findings.append(Finding("The run cannot be evaluated.", subject.mismatch))
    if evaluation:
        split, metrics = evaluation["split"], evaluation["metrics"]
        figures += [(f"{name} on {split}", f"{metrics[name]:.2f}%") for name in HEADLINE_MEASURES]
        findings += check_model(evaluation)
    if subject.run:
        sections.append(model_section(subject.run.record["training"], evaluation))
    if measures:
        tables = measures.manifest["tables"]
        counted = {"Events": "events", "Sessions": "sessions", "Items": "items"}
        figures += [(label, tables[table]["rows"]) for label, table in counted.items()]
        figures.append(("Samples", measures.manifest["funnel"]["prefixes"]["kept"]))
        findings += check_data(measures)
        sections += [data_section(measures), neighbors_section(measures)]
    record = subject.run.record if subject.run else measures.manifest if measures else {}
    kind = "run" if subject.run else "prepared folder"
    preset = f", with the {record['preset']} preset" if record["preset"] else ""
    title = record["dataset"] or (subject.artifacts.root if subject.artifacts else root).name
    return Page(title, sections, f"A GSLA4Rec {kind}{preset}", figures, findings)
