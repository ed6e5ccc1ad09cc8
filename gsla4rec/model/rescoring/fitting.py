"""Fits the re-scorer on held-out samples, with the network frozen.

Training samples would not do: the network has learnt their targets by heart, so a re-scorer fitted
on them trusts it too much.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gsla4rec.model.device import autocast, send, side_by_side
from gsla4rec.model.queries import HeldOut
from gsla4rec.model.ranker import Ranker
from gsla4rec.model.ranking import on_host
from gsla4rec.model.rescoring.rescorer import Rescorer
from gsla4rec.progress import log, track
from gsla4rec.signals import POPULARITY

FEWEST_SAMPLES = 1000
MOST_NEW_CLICKS = 0.25  # as a share of a usable prefix
STEP_SAMPLES = 128
EPOCHS = 5
FEWEST_STEPS = 150
WARM_UP_STEPS = 30
LEARNING_RATE = 1e-2


class Lesson(NamedTuple):
    """The shortlists of a few samples, each of which holds its target."""

    names: list[str]
    features: Tensor  # [C, F]
    samples: Tensor  # [C] from 0
    answers: Tensor  # [B] each target's place among the C


def fit_rescorer(
    ranker: Ranker, groups: Iterable[HeldOut], precision: torch.dtype
) -> tuple[Rescorer | None, int]:
    """The re-scorer, unless too few samples can teach it, and how many did."""
    taught = side_by_side(lambda group: list(_lessons(ranker, send(group, ranker.device))), groups)
    lessons = list(chain.from_iterable(taught))
    n_samples = sum(len(lesson.answers) for lesson in lessons)
    if n_samples < FEWEST_SAMPLES:
        log.warning(
            "Too little validation data for a re-scorer (%d usable samples, %d needed). "
            "The model is the network alone.",
            n_samples,
            FEWEST_SAMPLES,
        )
        return None, 0
    log.info("Fitting the re-scorer on %s validation samples.", f"{n_samples:,}")

    rescorer = Rescorer(lessons[0].names)
    some = torch.cat([lesson.features for lesson in lessons[:: len(lessons) // 32 + 1]]).float()
    rescorer.mean, spread = some.mean(0), some.std(0)
    rescorer.spread = torch.where(spread > 1e-4, spread, torch.inf)  # a constant teaches nothing
    for lesson in lessons:
        lesson.features.copy_(rescorer.standardize_(lesson.features.float()))
    for judge in rescorer.to(ranker.device).judges:
        _fit(judge, lessons, ranker.device, precision)
    return rescorer.eval(), n_samples


def _fit(
    judge: torch.nn.Module, lessons: list[Lesson], device: torch.device, precision: torch.dtype
) -> None:
    """Minimise the cross-entropy of each target within its shortlist."""
    epochs = max(EPOCHS, FEWEST_STEPS // len(lessons))
    order = torch.cat([torch.randperm(len(lessons)) for _ in range(epochs)]).tolist()
    optimizer = torch.optim.AdamW(judge.parameters(), fused=True)
    for step, at in enumerate(track(order, "re-scorer", len(order))):
        _, features, samples, answers = send(lessons[at], device)
        with autocast(device, precision):
            log_probs = judge(features.to(precision), samples, len(answers))
        optimizer.zero_grad()
        (-log_probs[answers].sum() / STEP_SAMPLES).backward()
        pace = min((step + 1) / WARM_UP_STEPS, 1) * (1 - step / len(order))
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * pace
        optimizer.step()


def _lessons(ranker: Ranker, group: HeldOut) -> Iterator[Lesson]:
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
        chosen = table.index_select(0, torch.from_numpy(rows))
        yield Lesson(list(features), chosen, *map(torch.from_numpy, (samples, answers)))
