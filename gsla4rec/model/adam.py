"""Adam, for gradients that are handed to it."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    """torch's fused kernel without its `Optimizer`, whose upkeep is a good part of a small step.

    `l2` is added to the gradients, and `decay` is AdamW's.
    """

    def __init__(self, weights: Iterable[Tensor], l2: float = 0, decay: float = 0) -> None:
        self.weights, self.l2, self.decay = [weight.detach() for weight in weights], l2, decay
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.steps = [weight.new_zeros(()) for weight in self.weights]

    def state(self) -> dict[str, Tensor]:
        kinds = {"mean": self.means, "square": self.squares, "step": self.steps}
        return {f"{at}.{kind}": x for kind in kinds for at, x in enumerate(kinds[kind])}

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        adam(
            self.weights,
            [gradient.contiguous() for gradient in gradients],
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            lr=rate,
            weight_decay=self.decay or self.l2,
            decoupled_weight_decay=bool(self.decay),
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
