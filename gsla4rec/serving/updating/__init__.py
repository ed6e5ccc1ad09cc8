"""`update`: takes new clicks into a run."""
