import contextlib

import torch

from gsla4rec.common.threads import prefetch
from gsla4rec.model import device as devices
from gsla4rec.model.device import to_device, torch_threads
from tests.helpers import batch_of


def test_a_prefetch_thread_pins_memory_through_the_ranks_own_gpu(monkeypatch):
    """CUDA is mocked: this shows which device is current, and no copy is made."""
    current, pinned_on, gpu = [], [], torch.device("cuda", 3)

    @contextlib.contextmanager
    def select(device):
        current.append(device)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", select)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda x: pinned_on.append(current[-1:]) or x)
    monkeypatch.setattr(torch.Tensor, "to", lambda x, device, non_blocking: device)

    (moved,) = prefetch(to_device(batch, gpu) for batch in [batch_of([[1, 2]])])

    assert (moved.nodes, moved.longest) == (gpu, 2)
    assert pinned_on == [[gpu]] * (len(moved) - 1)


def test_torch_keeps_to_the_cpus_of_a_container_unless_told_otherwise(monkeypatch):
    monkeypatch.setattr(devices, "available_cpus", lambda: 2)

    with torch_threads(8):
        assert torch.get_num_threads() == 8
        with torch_threads(None):
            assert torch.get_num_threads() == 2
