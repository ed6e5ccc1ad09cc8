"""Logs to Parquet shards. Nothing here imports torch."""
