-- Whether session ids are unique only within a user, from a sample of clicks. One row.
-- One user who follows another in a session has logged in, which is no sign of that.
WITH spans AS (
    SELECT session, count(*) AS clicks, min(epoch(time)) AS first, max(epoch(time)) AS last
    FROM batch
    WHERE "user" IS NOT NULL
    GROUP BY session, "user"
),

sessions AS (
    SELECT
        sum(clicks) AS clicks,
        count(*) AS users,
        users > 2 OR max(first) - min(last) > 6 * 3600 AS is_shared,
        users > 1 AND max(first) < min(last) AS is_concurrent,
        -- Some trackers number a session by its start, in seconds or milliseconds.
        abs(TRY_CAST(session[:10] AS BIGINT) - min(first)) < 86400
        AND length(session) IN (10, 13) AS is_start_time
    FROM spans
    GROUP BY session
)

SELECT
    sum(clicks) > 1.1 * sum(users)  -- or else the "user" changes with every click
    AND (
        (count_if(is_shared) > 1 AND sum(clicks) FILTER (is_shared) > sum(clicks) / 2)
        OR (count_if(is_start_time) > count(*) / 2 AND bool_or(is_concurrent))
    )
FROM sessions
