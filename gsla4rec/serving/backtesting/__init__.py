"""Replays a log through the code that updates and serves: score a period, then learn it."""
