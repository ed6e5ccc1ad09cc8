"""Events to the tables `sessions` and `items`. `stages` plans the tasks, and imports no engine."""

lazy from gsla4rec.pipeline.clean.ordering import ordered_sessions
lazy from gsla4rec.pipeline.clean.stages import Cleaned, clean_sessions

__all__ = ["Cleaned", "clean_sessions", "ordered_sessions"]
