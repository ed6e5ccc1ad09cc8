-- One row: a sample of the latest sessions that draws well, with about 5 clicks on 4 items, and
-- 12 items in its neighbour graph.
WITH chosen AS (
    SELECT session_id, length
    FROM shards
    INNER JOIN neighbors USING (session_id, length)
    WHERE session_id >= $first AND length <= 6
    ORDER BY
        len(jaccard) = 0,
        abs(length - 5) + abs(list_unique(clicks)::INT - 4) + abs(list_unique(adjacent) / 2 - 6),
        session_id DESC,
        length
    LIMIT 1
)

SELECT session_id, length, session, split
FROM chosen
INNER JOIN sessions USING (session_id)
