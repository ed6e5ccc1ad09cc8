-- One row per split and rank, at ranks that grow by a tenth: the share of the split's clicks that
-- fall on the items up to that rank. Training clicks rank the items for every split.
WITH clicks AS (
    SELECT split, item_id, count(*) AS clicks
    FROM (SELECT split, unnest(items) AS item_id FROM sessions)
    GROUP BY ALL
),

ranked AS (
    SELECT
        item_id,
        item,
        row_number() OVER (ORDER BY training.clicks DESC NULLS LAST, item) AS rank,
        ceil(ln(rank) / ln(1.1)) AS band
    FROM items
    LEFT JOIN (FROM clicks WHERE split = 'train') AS training USING (item_id)
),

bands AS (
    SELECT band, max(rank) AS rank, arg_max(item, rank) AS item FROM ranked GROUP BY band
),

band_clicks AS (
    SELECT split, band, sum(clicks) AS clicks
    FROM clicks
    INNER JOIN ranked USING (item_id)
    GROUP BY ALL
)

SELECT
    split,
    rank,
    item,
    sum(coalesce(clicks, 0)) OVER (PARTITION BY split ORDER BY rank)
    / sum(clicks) OVER (PARTITION BY split) AS share
FROM bands
CROSS JOIN (SELECT DISTINCT split FROM band_clicks)
LEFT JOIN band_clicks USING (split, band)
ORDER BY rank, split
