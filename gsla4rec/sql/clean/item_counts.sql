-- One row per item: its clicks, summed over the buckets.
SELECT item, sum(clicks)::BIGINT AS clicks
FROM read_parquet($files, hive_partitioning = false)
GROUP BY item
ORDER BY item
LIMIT $limit
