-- One row: where the latest period before $end begins, and the sessions around that cut.
-- The period lasts $duration nanoseconds or, if that is null, holds $share of the sessions.
WITH starts AS NOT MATERIALIZED (
    SELECT start, last
    FROM read_parquet($files, hive_partitioning = false)
    WHERE $end::BIGINT IS NULL OR start < $end
),

totals AS (
    SELECT count(*) AS sessions, coalesce($end, max(last) + 1) AS period_end FROM starts
),

ranked AS (
    SELECT start, row_number() OVER (ORDER BY start DESC) AS recency FROM starts
),

marks AS (
    SELECT
        coalesce(
            any_value(period_end) - $duration::HUGEINT,
            min(start) FILTER (recency <= greatest(1, round_even($share * sessions, 0)))
        ) AS cut,
        min(start) FILTER (recency <= greatest(1, round_even(0.9 * sessions, 0))) AS early,
        min(start) FILTER (recency <= greatest(1, round_even(0.1 * sessions, 0))) AS late
    FROM ranked, totals
)

SELECT
    greatest(any_value(cut), min(start))::BIGINT AS cut,
    count(*) AS sessions,
    count(*) FILTER (start >= marks.cut) AS inside,
    count(*) FILTER (start < marks.cut AND start >= marks.cut - $duration) AS just_before,
    any_value(early) AS early,
    any_value(late) AS late
FROM starts, marks
