-- One row: the period to draw, in epoch seconds, and the stray events that lie far outside it.
WITH hours AS (
    SELECT
        min(epoch(time)) AS first,
        max(epoch(time)) AS last,
        count(*) AS events,
        bool_and(epoch(time) % 86400 = 0) AS only_dates,
        sum(count(*)) OVER (ORDER BY min(time)) AS so_far,
        sum(count(*)) OVER () AS total
    FROM events
    GROUP BY floor(epoch(time) / 3600)
),

-- The hours that hold the middle 98% of the events, widened on each side by their own length.
bounds AS (
    SELECT
        min(first) - greatest(max(last) - min(first), 86400) AS earliest,
        max(last) + greatest(max(last) - min(first), 86400) AS latest
    FROM hours
    WHERE so_far > 0.01 * total AND so_far - events < 0.99 * total
),

marked AS (
    SELECT hours.*, first NOT BETWEEN earliest AND latest AS is_stray
    FROM hours, bounds
)

SELECT
    min(first) FILTER (NOT is_stray) AS first,
    max(last) FILTER (NOT is_stray) AS last,
    bool_and(only_dates) FILTER (NOT is_stray) AS only_dates,
    coalesce(sum(events) FILTER (is_stray), 0) AS strays
FROM marked
