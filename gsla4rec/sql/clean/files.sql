-- One row per file of `sessions`, with its first session's sort key and number.
-- Within a split, a session's file goes by how many samples come before it.
WITH running AS (
    SELECT
        *,
        sum(clicks - 1) OVER (
            PARTITION BY split ORDER BY split_time, first_row ROWS UNBOUNDED PRECEDING
        )::BIGINT - (clicks - 1) AS samples_before
    FROM read_parquet($files, hive_partitioning = false)
),

files AS (
    SELECT
        split,
        list_position(['train', 'valid', 'test'], split) AS split_number,
        min_by(split_time, samples_before) AS split_time,
        min_by(first_row, samples_before) AS first_row,
        count(*) AS sessions
    FROM running
    GROUP BY split, samples_before // $samples
)

SELECT
    split,
    split_time,
    first_row,
    (sum(sessions) OVER (ORDER BY split_number, split_time, first_row) - sessions)::BIGINT AS session_id
FROM files
ORDER BY session_id
