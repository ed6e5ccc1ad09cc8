"""Looks inside a prepared folder. Each view is a plain document, for JSON or for printing."""
