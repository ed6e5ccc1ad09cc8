-- One row per bucket of $width seconds and split. The events that no split kept are 'dropped'.
WITH kept AS (
    SELECT floor(epoch(time) / $width) AS bucket, split, count(*) AS clicks
    FROM (SELECT split, unnest(times) AS time FROM sessions)
    GROUP BY ALL
),

dropped AS (
    SELECT bucket, 'dropped' AS split, sum(clicks) AS clicks
    FROM (
        SELECT floor(epoch(time) / $width) AS bucket, count(*) AS clicks FROM events GROUP BY ALL
        UNION ALL
        SELECT bucket, -clicks FROM kept
    )
    GROUP BY bucket
)

SELECT split, bucket * $width AS begins, clicks
FROM (FROM kept UNION ALL FROM dropped)
WHERE clicks > 0 AND bucket BETWEEN floor($first / $width) AND floor($last / $width)
ORDER BY ALL
