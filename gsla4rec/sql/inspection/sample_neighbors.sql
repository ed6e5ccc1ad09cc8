-- One row per neighbour of a sample, best first.
WITH ranked AS (
    SELECT
        generate_subscripts(neighbor_ids, 1) AS rank,
        unnest(neighbor_ids) AS session_id,
        unnest(overlap) AS overlap,
        unnest(jaccard) AS jaccard
    FROM neighbors
    WHERE session_id = $session_id AND length = $length
)

SELECT session, overlap, jaccard, items
FROM ranked
INNER JOIN sessions USING (session_id)
ORDER BY ranked.rank
