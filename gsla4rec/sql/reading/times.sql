-- Each text as a number (whole and billionths) or as a calendar time. Null where it is neither.
-- Other spellings of a date are rewritten as ISO 8601, so that one cast reads clock and zone.
WITH numbered AS (
    SELECT
        TRY_CAST(replace(text, ',', '.') AS DECIMAL(28, 9)) AS number,
        if(number IS NULL, trim(text), NULL) AS spelled
    FROM piece
),

matched AS (
    SELECT
        number,
        regexp_extract(
            spelled,
            '^(?:[A-Za-z]{3,9},? )??(\d{1,4}|[A-Za-z]{3,9})[-/., ]+(\d\d?|[A-Za-z]{3,9})[-/., ]+(\d{1,4})'
            || '(?:[T:, ]+(\d\d?)(:\d\d)(:\d\d(?:[.,]\d+)?)? ?([AaPp][Mm])? ?(.*))?$',
            ['a', 'b', 'c', 'hour', 'minute', 'second', 'half', 'zone']
        ) AS part
    FROM numbered
),

ordered AS (
    SELECT
        *,
        TRY_CAST(part.a AS INTEGER) AS a,
        TRY_CAST(part.b AS INTEGER) AS b,
        CASE
            WHEN length(part.c) <> 4 OR a IS NULL OR b IS NULL OR a = b OR greatest(a, b) > 31 THEN NULL
            WHEN a <= 12 AND b <= 12 THEN 'either'
            WHEN b <= 12 THEN 'day-first'
            WHEN a <= 12 THEN 'month-first'
        END AS day_order,
        CASE
            WHEN length(part.a) = 4 AND a IS NOT NULL THEN concat_ws('-', part.a, part.b, part.c)
            WHEN length(part.c) <> 4 THEN NULL  -- 01/02/03 has too many readings
            WHEN a IS NULL OR (b IS NOT NULL AND $month_first) THEN concat_ws('-', part.c, part.a, part.b)
            ELSE concat_ws('-', part.c, part.b, part.a)
        END AS date,
        CASE lower(part.half)
            WHEN 'am' THEN TRY_CAST(part.hour AS INTEGER) % 12
            WHEN 'pm' THEN TRY_CAST(part.hour AS INTEGER) % 12 + 12
            ELSE coalesce(TRY_CAST(part.hour AS INTEGER), 0)
        END AS hour
    FROM matched
)

SELECT
    TRY_CAST(trunc(number) AS BIGINT) AS whole,
    TRY_CAST((number - trunc(number))::DECIMAL(18, 9) * 1000000000::DECIMAL(20, 0) AS BIGINT) AS billionths,
    TRY_CAST(
        try_strptime(date, ['%Y-%m-%d', '%Y-%b-%d', '%Y-%B-%d'])::DATE || ' ' || hour
        || coalesce(nullif(part.minute, ''), ':00')
        || coalesce(nullif(replace(part.second, ',', '.'), ''), ':00')
        || regexp_replace(part.zone, '^(?:UTC|GMT)([-+].*)|^([-+]\d{4}) \w+', '\1\2').regexp_replace('^([A-Za-z]{2})', ' \1')
        AS TIMESTAMPTZ_NS
    ) AS calendar,
    day_order
FROM ordered
