-- One row per split and threshold: the share of the split's samples with a stored neighbour that
-- reaches it. Neighbours ranked by overlap are not in Jaccard's order, so the first will not do.
WITH best AS (
    SELECT split, list_max(jaccard) AS jaccard, count(*) AS samples
    FROM neighbors
    INNER JOIN sessions USING (session_id)
    GROUP BY ALL
)

SELECT
    split,
    threshold,
    coalesce(sum(samples) FILTER (jaccard >= threshold), 0) / sum(samples) AS share
FROM best, unnest($thresholds::DOUBLE[]) AS thresholds (threshold)
GROUP BY split, threshold
ORDER BY threshold, split
