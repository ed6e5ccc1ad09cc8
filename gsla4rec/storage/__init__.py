"""Files at URLs, through fsspec. Nothing here imports it before a URL is used.

urls        what a user may name, and the part of `Path` that a URL can offer
requests    every call to a store: retried, and its faults put in plain words
ranges      reading parts of a file in place, for Arrow and DuckDB
scanning    the same for Polars
leases      who is at work in a folder, since a store has no locks
cache       local copies, for what has to be memory-mapped
"""
