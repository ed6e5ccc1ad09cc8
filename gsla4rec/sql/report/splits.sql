-- One row per split. Shares run from 0 to 1.
SELECT
    split,
    avg(len(items)) AS mean_length,
    sum(len(items) - list_unique(items)) / sum(len(items) - 1) AS repeat_share
FROM sessions
GROUP BY split
