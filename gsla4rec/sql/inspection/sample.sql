-- One row: a sample with its graphs.
SELECT length, prefixes.prefix, prefixes.target, nodes, clicks, degrees, adjacent
FROM prefixes
INNER JOIN shards USING (session_id, length)
WHERE session_id = $session_id AND length = $length
