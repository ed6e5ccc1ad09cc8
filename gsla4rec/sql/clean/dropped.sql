-- One row per dropped click: the sessions in time order, and each one's clicks in click order.
SELECT session, item, time, split, reason
FROM read_parquet($files, hive_partitioning = false)
ORDER BY start, session, split, click_index
