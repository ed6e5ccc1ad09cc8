-- One row per event of the sessions in one hash bucket. `row` becomes its place in the whole log.
SELECT
    session,
    item,
    time,
    "order",
    $first_place + file_index::BIGINT * $places_per_file + row AS row
FROM read_parquet($files, hive_partitioning = false)
WHERE hash(session) % $buckets::UBIGINT = $bucket::UBIGINT
