-- One row: the start of the n-th latest of the sessions that start before a moment.
WITH latest AS (
    SELECT first_moment
    FROM read_parquet($files, hive_partitioning = false)
    WHERE first_moment < $before
    ORDER BY first_moment DESC
    LIMIT $n
)

SELECT min(first_moment) FROM latest
