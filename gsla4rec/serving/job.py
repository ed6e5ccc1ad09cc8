"""The whole job in one call."""

import os
from typing import Any

from gsla4rec.common.progress import log
from gsla4rec.common.ranks import require_one_process
from gsla4rec.model.device import choose_device
from gsla4rec.pipeline.prepare import prepare
from gsla4rec.serving.evaluate import evaluate
from gsla4rec.training.train import train


def run(
    *sources: Any,
    out: str | os.PathLike[str],
    device: str = "auto",
    threads: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Prepare into `out`, train into `out/run`, and return the evaluation.

    The other options are those of `prepare`. With no held-out samples, only `run` is returned.
    """
    require_one_process("run")
    choose_device(device)  # refuse before any work is done
    artifacts = prepare(*sources, out=out, threads=threads, **options)
    trained = train(artifacts, artifacts.root / "run", device=device, threads=threads)
    where = {"run": str(trained.root)}
    if split := artifacts.held_out_split():
        return where | evaluate(trained, split, data=artifacts, device=device, threads=threads)
    log.warning("No samples are held out, so there is nothing to evaluate.")
    return where
