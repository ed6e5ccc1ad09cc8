"""Recommendations for live sessions: from a click log to a run, and from a run to items."""
