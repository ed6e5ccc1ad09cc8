"""Runs a stage's tasks on an executor, and caches their outputs by content."""
