-- One row: the sessions of at least $clicks clicks, and the longest of them.
SELECT
    count(*) AS sessions,
    coalesce(sum(len(items) - 1), 0) AS samples,
    first(session ORDER BY len(items) DESC, session_id) AS longest,
    max(len(items)) AS clicks
FROM sessions
WHERE len(items) >= $clicks
