-- One row: when the first and the last session start.
SELECT min(start) AS earliest, max(start) AS latest
FROM read_parquet($files, hive_partitioning = false)
