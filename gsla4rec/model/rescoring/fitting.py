"""Fits the re-scorer on held-out samples, with the network frozen.

Training samples would not do: the network has learnt their targets by heart, so a re-scorer fitted
on them trusts it too much.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from tempfile import TemporaryFile
from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from gsla4rec.common.progress import log, track
from gsla4rec.model.adam import Adam
from gsla4rec.model.device import round_rows, send, shared_threads, side_by_side
from gsla4rec.model.queries import HeldOut
from gsla4rec.model.ranker import Ranker
from gsla4rec.model.ranking import on_host
from gsla4rec.model.rescoring.gradients import judge_gradients
from gsla4rec.model.rescoring.rescorer import Panel, Rescorer
from gsla4rec.model.rescoring.spill import Slot, Spill
from gsla4rec.tables.signals import POPULARITY

FEWEST_SAMPLES = 1000
MOST_NEW_CLICKS = 0.25  # as a share of a usable prefix
STEP_SAMPLES = 128
EPOCHS = 5
FEWEST_STEPS = 150
WARM_UP_STEPS = 30
LEARNING_RATE = 1e-2
WEIGHT_DECAY = 1e-2


class Lesson(NamedTuple):
    """The shortlists of a few samples, each of which holds its target."""

    names: list[str]
    features: Slot  # [C, F], and a few spare rows
    samples: Tensor  # [C] from 0
    answers: Tensor  # [B] each target's place among the C


def fit_rescorer(
    ranker: Ranker, groups: Iterable[HeldOut], precision: torch.dtype
) -> tuple[Rescorer | None, int]:
    """The re-scorer, unless too few samples can teach it, and how many did."""
    with TemporaryFile() as file:  # the lessons' features come to a gigabyte or two
        spill = Spill(file)
        taught = side_by_side(lambda group: list(_lessons(ranker, group, spill)), groups)
        return _fit(list(chain.from_iterable(taught)), spill, ranker.device, precision)


def _fit(
    lessons: list[Lesson], spill: Spill, device: torch.device, precision: torch.dtype
) -> tuple[Rescorer | None, int]:
    n_samples = sum(len(lesson.answers) for lesson in lessons)
    if n_samples < FEWEST_SAMPLES:
        log.warning(
            "Too little validation data for a re-scorer (%d usable samples, %d needed). "
            "The model is the network alone. split.valid and scored.valid set how much there is.",
            n_samples,
            FEWEST_SAMPLES,
        )
        return None, 0
    log.info("Fitting the re-scorer on %s validation samples.", f"{n_samples:,}")

    rescorer = Rescorer(lessons[0].names)
    spaced = lessons[:: len(lessons) // 32 + 1]
    some = torch.cat([spill.get(one.features)[: len(one.samples)] for one in spaced]).float()
    rescorer.mean, spread = some.mean(0), some.std(0)
    rescorer.spread = torch.where(spread > 1e-4, spread, torch.inf)  # a constant teaches nothing
    lessons = [_readied(lesson, spill, rescorer, precision) for lesson in lessons]

    epochs = max(EPOCHS, FEWEST_STEPS // len(lessons))
    judges = rescorer.to(device).judges
    pupils = [_Pupil(judge, lessons, spill, epochs, precision) for judge in judges]
    turns = pupils * (epochs * len(lessons))
    with shared_threads(len(pupils)) as deal:
        list(track(deal(_Pupil.study, turns), "re-scorer", len(turns)))
    return rescorer.eval(), n_samples


def _readied(lesson: Lesson, spill: Spill, rescorer: Rescorer, precision: torch.dtype) -> Lesson:
    """Standardised, and in the shape and type that a judge would give it at every step."""
    features = rescorer.standardize_(spill.get(lesson.features).float())
    features = features.bfloat16() if precision == torch.bfloat16 else features.half()
    spare = len(features) - len(lesson.samples)  # rows, which a spare sample takes
    samples = F.pad(lesson.samples, (0, spare), value=len(lesson.answers))
    return lesson._replace(features=spill.put(features, over=lesson.features), samples=samples)


class _Pupil:
    """A judge that goes through the lessons in an order of its own, on whichever thread is free."""

    def __init__(
        self,
        judge: torch.nn.Module,
        lessons: list[Lesson],
        spill: Spill,
        epochs: int,
        precision: torch.dtype,
    ) -> None:
        self.judge, self.spill, self.precision = Panel(*judge.parameters()), spill, precision
        self.course = [lessons[at] for _ in range(epochs) for at in torch.randperm(len(lessons))]
        self.adam = Adam(self.judge, decay=WEIGHT_DECAY)
        self.step, self.busy = 0, Lock()

    def study(self) -> None:
        """One step down the cross-entropy of each target within its shortlist."""
        with self.busy:
            lesson = self.course[self.step]
            tensors = [self.spill.get(lesson.features), lesson.samples, lesson.answers]
            features, samples, answers = send(tensors, self.judge.own.device)
            gradients = judge_gradients(self.judge, features.to(self.precision), samples, answers)
            pace = min((self.step + 1) / WARM_UP_STEPS, 1) * (1 - self.step / len(self.course))
            self.adam.step([total / STEP_SAMPLES for total in gradients], LEARNING_RATE * pace)
            self.step += 1


def _lessons(ranker: Ranker, group: HeldOut, spill: Spill) -> Iterator[Lesson]:
    queries, targets = group.queries, on_host(group.targets)
    shortlist, features = ranker.shortlist(queries, ranker.guess(queries))
    table = torch.stack([torch.from_numpy(x).half() for x in features.values()]).T.contiguous()
    # A test or live session has lost its clicks on unknown items, so learn from samples like it.
    clicks, prefixes = ranker.items.popularity[POPULARITY.index("clicks")], shortlist.prefixes
    is_new_click = clicks[prefixes.clicked] == 0
    is_usable = prefixes.total(is_new_click) <= MOST_NEW_CLICKS * prefixes.lengths
    is_usable &= ~is_new_click[prefixes.last_clicks] & (clicks[targets] > 0)
    is_target = shortlist.items == shortlist.spread(targets * is_usable)
    answered = shortlist.samples[is_target]
    # A session's samples are side by side in the group; dealing them out mixes each lesson.
    hands = -(-len(answered) // STEP_SAMPLES)
    for hand in range(hands):
        dealt = answered[hand::hands]
        rows = np.flatnonzero(np.isin(shortlist.samples, dealt))
        samples, answers = (
            dealt.searchsorted(shortlist.samples[rows]),
            np.flatnonzero(is_target[rows]),
        )
        chosen = round_rows(table.index_select(0, torch.from_numpy(rows)))
        yield Lesson(list(features), spill.put(chosen), *map(torch.from_numpy, (samples, answers)))
