"""Several modules' tensors in one flat dictionary, as safetensors stores them."""

from torch import Tensor, nn


def named(prefix: str, module: nn.Module) -> dict[str, Tensor]:
    """The module's own tensors, as `prefix.NAME`."""
    return {f"{prefix}.{name}": value for name, value in module.state_dict().items()}


def copied(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """The tensors as they are now, whatever training does next."""
    return {name: value.clone() for name, value in state.items()}


def under(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """The entries named `prefix.NAME`, by NAME."""
    start = f"{prefix}."
    return {key.removeprefix(start): value for key, value in state.items() if key.startswith(start)}
