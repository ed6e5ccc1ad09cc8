-- One row per raw row of the session that could not be read.
SELECT file, line, reason
FROM rejects
WHERE session = $session
LIMIT $rows
