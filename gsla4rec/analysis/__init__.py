"""Looks at data and models: inspect, report, sweep, compare and export."""
