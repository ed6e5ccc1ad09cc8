-- One row per cold sample of a split: the sessions in time order, each one's samples by length.
SELECT session, length, split, item, time
FROM read_parquet($files, hive_partitioning = false)
ORDER BY start, session, length
