-- One row per item of the kept training and validation sessions, the most clicked first.
WITH totals AS (
    SELECT item, sum(clicks)::BIGINT AS clicks
    FROM read_parquet($files, hive_partitioning = false)
    GROUP BY item
)

SELECT (row_number() OVER (ORDER BY clicks DESC, item))::INTEGER AS item_id, item, clicks
FROM totals
ORDER BY item_id
LIMIT $limit
