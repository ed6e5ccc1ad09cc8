-- One row: how many sessions start before a moment, and the time that they cover.
SELECT
    count(*) AS sessions,
    min(first_moment) AS earliest_start,
    max(last_moment) AS latest_click
FROM read_parquet($files, hive_partitioning = false)
WHERE first_moment < $before
