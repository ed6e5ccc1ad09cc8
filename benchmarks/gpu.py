"""Checks that a GPU agrees with the CPU, and measures its epoch time and peak memory.

It needs only a prepared folder and the libraries that training imports. Every figure is from the
validation split. The exit status is 1 if the devices disagree.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch

import gsla4rec
from benchmarks import markdown

# In points of a metric. The same weights differ by rounding alone. Two trainings also draw
# different dropout masks, so they differ about as two seeds do.
SAME_WEIGHTS = 0.05
SAME_RECIPE = 0.5
METRICS = ("P@10", "P@20", "MRR@10", "MRR@20")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("data", metavar="DIR", help="a folder that `gsla4rec prepare` finished")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--epochs", type=int, help="default: as `gsla4rec train` chooses")
    options = parser.parse_args()
    settings = {"train.epochs": options.epochs} if options.epochs else {}
    try:
        agrees = compare(options.data, options.device, settings)
    except gsla4rec.InputError as error:
        parser.error(str(error))
    sys.exit(0 if agrees else 1)


def compare(data: str, device: str, settings: dict[str, Any]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        tried = gsla4rec.train(data, Path(folder) / "tried", settings=settings, device=device)
        if device == "cuda":
            peak, reserved = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
            print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}.")
            print(
                f"Peak GPU memory: {markdown.memory(peak)} of {markdown.memory(reserved)} reserved."
            )
        _print_epochs(tried)
        on_cpu = gsla4rec.train(data, Path(folder) / "on-cpu", settings=settings, device="cpu")
        _print_epochs(on_cpu)
        expected = _accuracy(on_cpu, "cpu")
        checks = {
            f"The CPU's weights, run on {device}": (_accuracy(on_cpu, device), SAME_WEIGHTS),
            f"Trained and run on {device}": (_accuracy(tried, device), SAME_RECIPE),
        }

    rows, agreements = [["Trained and run on the CPU", *_cells(expected), ""]], []
    for name, (found, tolerance) in checks.items():
        agreements.append(all(abs(found[key] - expected[key]) <= tolerance for key in METRICS))
        rows.append([name, *_cells(found), f"{'yes' if agreements[-1] else 'NO'} (±{tolerance})"])
    print(f"\n{markdown.table(['Model', *METRICS, 'Agrees'], rows)}")
    return all(agreements)


def _print_epochs(run: gsla4rec.Run) -> None:
    """The first epoch includes the device's warm-up."""
    training = run.record["training"]
    seconds = ", ".join(markdown.duration(epoch["seconds"]) for epoch in training["epochs"])
    print(f"Epochs on {training['device']} in {training['precision']}: {seconds}.", flush=True)


def _accuracy(run: gsla4rec.Run, device: str) -> dict[str, float]:
    return gsla4rec.evaluate(run, "valid", device=device)["metrics"]


def _cells(metrics: dict[str, float]) -> list[str]:
    return [f"{metrics[key]:.2f}" for key in METRICS]


if __name__ == "__main__":
    main()
