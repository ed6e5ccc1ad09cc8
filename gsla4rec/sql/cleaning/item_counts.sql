-- One row per item: the clicks that count towards clean.min_item_clicks.
SELECT item, count(*) AS clicks
FROM read_parquet($files, hive_partitioning = false)
WHERE moment < $before AND session_length >= $min_session_length
GROUP BY item
ORDER BY item
