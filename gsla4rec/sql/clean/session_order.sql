-- One row per kept session of a split, by its last click and then its first position in the files.
SELECT split_time, first_row, clicks::BIGINT - 1 AS samples
FROM read_parquet($files, hive_partitioning = false)
WHERE split = $split
ORDER BY split_time, first_row
