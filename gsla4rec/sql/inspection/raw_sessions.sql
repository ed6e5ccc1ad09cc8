-- One row per session number asked for.
SELECT session_id AS number, session AS raw
FROM sessions
WHERE session_id IN (SELECT unnest($numbers))
