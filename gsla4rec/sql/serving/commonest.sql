-- One row per raw id of one $kind, for the $count commonest. `distinct_ids` counts them all.
SELECT id, count(*) AS times, count(*) OVER () AS distinct_ids
FROM noted
WHERE kind = $kind
GROUP BY id
ORDER BY times DESC, id
LIMIT $count
