-- One row per text, for the $count commonest. `distinct_texts` counts them all.
SELECT text, count(*) AS times, count(*) OVER () AS distinct_texts
FROM read_parquet($files, hive_partitioning = false)
GROUP BY text
ORDER BY times DESC, text
LIMIT $count
