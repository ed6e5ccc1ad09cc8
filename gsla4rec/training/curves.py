"""Learning curves in TensorBoard's event format."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

Plot = Callable[[int, Mapping[str, float]], None]  # a step, and each curve's value there


@contextmanager
def epoch_curves(folder: Path, epoch: int) -> Iterator[Plot]:
    """Each epoch has a file of its own, so one that is run again replaces its points."""
    folder.mkdir(parents=True, exist_ok=True)
    with closing(RecordWriter(str(folder / f"events.out.tfevents.{epoch:06}"))) as file:

        def plot(step: int, values: Mapping[str, float]) -> None:
            points = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
            event = Event(wall_time=time.time(), step=step, summary=Summary(value=points))
            file.write(event.SerializeToString())
            file.flush()

        yield plot
