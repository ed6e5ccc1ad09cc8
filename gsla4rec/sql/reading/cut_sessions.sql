-- Gives each click a session: its user, and how many long pauses that user has made so far.
WITH clicks AS (
    SELECT session AS user_id, item, time, "order", file_index, row
    FROM read_parquet($files, hive_partitioning = false)
),

pauses AS (
    SELECT
        *,
        coalesce(epoch_ns(time) - $gap > epoch_ns(lag(time) OVER by_time), true) AS starts_session
    FROM clicks
    WINDOW by_time AS (PARTITION BY user_id ORDER BY time, file_index, row)
)

SELECT
    user_id || $infix || sum(starts_session::INTEGER) OVER so_far AS session,
    item,
    time,
    "order"
FROM pauses
WINDOW so_far AS (PARTITION BY user_id ORDER BY time, file_index, row ROWS UNBOUNDED PRECEDING)
ORDER BY file_index, row
