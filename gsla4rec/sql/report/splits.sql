-- One row per split. Shares run from 0 to 1.
SELECT
    split,
    avg(len(items)) AS mean_length,
    sum(len(items) - list_unique(items)) / nullif(sum(len(items) - 1), 0) AS repeat_share
FROM sessions
GROUP BY split
