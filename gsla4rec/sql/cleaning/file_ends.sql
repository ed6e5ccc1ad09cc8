-- One row per session that fills a file: it takes its split's samples past a multiple of the size.
WITH running AS (
    SELECT
        last_moment,
        first_place,
        samples,
        row_number() OVER in_time AS sessions_so_far,
        sum(samples) OVER in_time AS samples_so_far
    FROM read_parquet($files, hive_partitioning = false)
    WINDOW in_time AS (ORDER BY last_moment, first_place ROWS UNBOUNDED PRECEDING)
)

SELECT last_moment, first_place, sessions_so_far
FROM running
WHERE samples_so_far::BIGINT % $samples_per_file < samples
ORDER BY sessions_so_far
