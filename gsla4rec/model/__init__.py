"""Shards to recommendations. Training and evaluating need only torch, numpy and pyarrow."""
