-- One row per sample of the session, shortest first.
SELECT length, prefix, target
FROM prefixes
WHERE session_id = $session_id AND length <= $rows
ORDER BY length
