"""The sections of the report on a prepared folder or a run."""
