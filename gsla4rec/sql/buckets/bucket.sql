-- One row per event, with its session's hash bucket. `row` becomes its place in the whole log.
SELECT
    session,
    item,
    time,
    "order",
    $first_place + file_index::BIGINT * $places_per_file + row AS row,
    (hash(session) % $buckets::UBIGINT)::INTEGER AS bucket
FROM read_parquet($files, hive_partitioning = false)
