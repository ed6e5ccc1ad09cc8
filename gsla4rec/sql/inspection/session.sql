-- One row if the session was kept, with the range of its prefixes' lengths.
SELECT session_id, min(length) AS shortest, max(length) AS longest
FROM (SELECT session_id FROM sessions WHERE session = $session AND split = $split)
LEFT JOIN prefixes USING (session_id)
GROUP BY session_id
