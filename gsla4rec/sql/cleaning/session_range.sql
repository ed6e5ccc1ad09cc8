-- One row per kept session between two others in time, earliest first.
SELECT session, items, times
FROM read_parquet($files, hive_partitioning = false)
WHERE
    last_moment BETWEEN $after_moment AND $through_moment
    AND (last_moment > $after_moment OR first_place > $after_place)
    AND (last_moment < $through_moment OR first_place <= $through_place)
ORDER BY last_moment, first_place
