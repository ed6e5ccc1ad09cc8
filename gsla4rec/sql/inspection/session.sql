-- One row if the session was kept.
SELECT session_id, len(items) - 1 AS samples
FROM sessions
WHERE session = $session AND split = $split
