-- Each text as a number (whole and billionths) or as a calendar time. Null where it is neither.
-- Every spelling of a date is rewritten as ISO 8601, so that one cast reads clock and zone.
WITH numbered AS (
    SELECT
        TRY_CAST(replace(text, ',', '.') AS DECIMAL(28, 9)) AS number,
        regexp_replace(
            if(number IS NULL, trim(text), NULL),
            '^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)',  -- the basic form of ISO 8601
            '\1-\2-\3T\4:\5:\6'
        ) AS spelled
    FROM batch
),

matched AS (
    SELECT
        number,
        regexp_extract(
            spelled,
            '(?i)^(?:[a-z]{3,9},? )??'  -- a weekday
            || '(\d{1,4}|[a-z]{3,9})[-/., ]+(\d\d?|[a-z]{3,9})[-/., ]+(\d{1,4})'
            || '(?:[T:, ]+(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?'
            -- An abbreviation such as IST or BST stands for several zones, so none is accepted.
            || '(?:Z|UTC|GMT)?([-+][\d:]+)?(?:\[[\w/]+\]| UTC)?(\w+/[\w/]+)?)?$',
            ['a', 'b', 'c', 'hour', 'minute', 'second', 'half', 'utc_offset', 'zone']
        ) AS part
    FROM numbered
),

fields AS (
    SELECT
        *,
        TRY_CAST(part.a AS INTEGER) AS a,
        TRY_CAST(part.b AS INTEGER) AS b,
        coalesce(TRY_CAST(part.hour AS INTEGER), 0) AS hour
    FROM matched
),

rewritten AS (
    SELECT
        number,
        CASE
            WHEN length(part.c) <> 4 OR a = b OR greatest(a, b) > 31 THEN NULL
            WHEN a <= 12 AND b <= 12 THEN 'either'
            WHEN a > 12 AND b <= 12 THEN 'day-first'
            WHEN a <= 12 AND b > 12 THEN 'month-first'
        END AS day_order,
        CASE
            WHEN a >= 1000 THEN concat_ws('-', a, part.b, part.c)
            WHEN length(part.c) <> 4 THEN NULL  -- 01/02/03 has too many readings
            WHEN a IS NULL OR (b IS NOT NULL AND $month_first) THEN concat_ws('-', part.c, part.a, part.b)
            ELSE concat_ws('-', part.c, part.b, a)
        END AS date,
        concat_ws(
            ':',
            CASE lower(part.half) WHEN 'am' THEN hour % 12 WHEN 'pm' THEN hour % 12 + 12 ELSE hour END,
            coalesce(nullif(part.minute, ''), '00'),
            coalesce(nullif(replace(part.second, ',', '.'), ''), '00')
        ) AS clock,
        coalesce(' ' || nullif(part.zone, ''), nullif(part.utc_offset, ''), '+00') AS zone
    FROM fields
)

SELECT
    TRY_CAST(trunc(number) AS BIGINT) AS whole,
    ((number - trunc(number))::DECIMAL(10, 9) * 1000000000::DECIMAL(20, 0))::BIGINT AS billionths,
    TRY_CAST(
        try_strptime(date, ['%Y-%m-%d', '%Y-%b-%d', '%Y-%B-%d'])::DATE || ' ' || clock || zone
        AS TIMESTAMPTZ_NS
    ) AS calendar,
    day_order
FROM rewritten
