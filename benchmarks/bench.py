"""What the comparisons share. Each thing is made once, when a comparison first asks for it."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.processes import Finished, Runner

# RecBole pads every prefix to this length, so a short one favours it. Its default is 50.
RECBOLE_MAX_LENGTH = 20


@dataclass
class Bench:
    runner: Runner
    catalog: Path
    given_run: Path | None
    _answers: dict[str, Finished] = field(default_factory=dict)

    def once(self, function: str, /, **arguments: Any) -> Finished:
        key = json.dumps([function, arguments], default=str, sort_keys=True)
        if key not in self._answers:
            self._answers[key] = self.runner.call(function, **arguments)
        return self._answers[key]

    def ours(self, function: str, /, **arguments: Any) -> Finished:
        return self.once(f"ours.{function}", threads=self.runner.threads, **arguments)

    def prepare(self, dataset: str, preset: str | None = None) -> Finished:
        options = {"catalog": self.catalog, "preset": preset, "out": self._folder(dataset, preset)}
        return self.ours("preparing:prepare_all", dataset=dataset, **options)

    def prepared(self, dataset: str, preset: str | None = None) -> Path:
        self.prepare(dataset, preset)
        return self._folder(dataset, preset)

    def manifest(self, dataset: str) -> dict[str, Any]:
        return json.loads((self.prepared(dataset) / "manifest.json").read_text())

    def recbole(
        self,
        step: str,
        dataset: str,
        split: str | None = None,
        sessions: int | None = None,
        **arguments: Any,
    ) -> Finished:
        """A step of RecBole on our cleaned sessions: all of them, a split, or a sample of it."""
        folder, data = self.runner.scratch / f"{dataset}-{split}-{sessions}", self.prepared(dataset)
        self.once("exports:recbole_files", data=data, folder=folder, split=split, at_most=sessions)
        return self.once(
            f"peers.recbole_steps:{step}",
            interpreter=peers.interpreter("recbole"),
            folder=folder,
            max_length=RECBOLE_MAX_LENGTH,
            **arguments,
        )

    @cached_property
    def whole_job(self) -> Finished:
        """Diginetica from its files to a finished default model, as a user would run it."""
        threads = ("--threads", self.runner.threads)
        steps = [
            self.runner.cli(
                "prepare", "diginetica", "--catalog", self.catalog, "--out", "job", *threads
            ),
            self.runner.cli("train", "job", "--out", "job/run", "--device", "cpu", *threads),
        ]
        return Finished(sum(s.seconds for s in steps), max(s.peak_bytes for s in steps))

    @property
    def run(self) -> Path:
        """A default model of Diginetica."""
        if self.given_run:
            return self.given_run
        _ = self.whole_job
        return self.runner.scratch / "job" / "run"

    @property
    def test_log(self) -> Path:
        file = self.runner.scratch / "test-log.parquet"
        self.once("exports:test_log", data=self.prepared("diginetica"), file=file)
        return file

    def _folder(self, dataset: str, preset: str | None) -> Path:
        return self.runner.scratch / f"{dataset}-{preset or 'default'}"
