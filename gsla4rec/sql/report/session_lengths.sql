-- One row per split and band of lengths. Each band ends at a power of two.
SELECT split, up_to, count(*) / sum(count(*)) OVER (PARTITION BY split) AS share
FROM (SELECT split, (2 ** ceil(log2(len(items))))::BIGINT AS up_to FROM sessions)
GROUP BY split, up_to
ORDER BY up_to, split
