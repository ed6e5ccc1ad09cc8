"""The second stage: shortlists, their features, and the re-scorer."""
