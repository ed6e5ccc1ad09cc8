-- One row: when the last session starts, leaving out strays that are dated far after the rest.
-- The strays are among the tail: the latest 1% of the sessions, or ten of a small log. A session of
-- the tail counts if it starts within twice the time that as many sessions before the tail took.
WITH starts AS NOT MATERIALIZED (
    SELECT start FROM read_parquet($files, hive_partitioning = false)
),

sizes AS (
    SELECT ceil(greatest(count(*) / 100, least(count(*) / 10, 10))) AS tail FROM starts
),

ranked AS (
    SELECT start, row_number() OVER (ORDER BY start DESC) AS recency FROM starts
),

marks AS (
    SELECT max(start)::HUGEINT AS late, min(start) AS earlier
    FROM ranked, sizes
    WHERE recency BETWEEN tail + 1 AND 2 * tail + 1
)

SELECT max(start) AS last_start
FROM starts, marks
WHERE late IS NULL OR start <= late + 2 * (late - earlier)
