-- One row per sample of $split that has no stored neighbour, or a repeatable draw of $most of them.
WITH drawn AS (
    SELECT session_id, length
    FROM neighbors
    SEMI JOIN (FROM sessions WHERE split = $split) USING (session_id)
    WHERE len(jaccard) = 0
    ORDER BY md5_number(session_id || ' ' || length), session_id, length
    LIMIT $most
)

SELECT session_id, prefix
FROM prefixes
SEMI JOIN drawn USING (session_id, length)
ORDER BY session_id, length
