-- The types that a text column's values have, one row for each. `padded` marks numbers like 007.
SELECT
    CASE
        WHEN regexp_full_match(text, '[-+]?\d{1,38}') THEN
            if(TRY_CAST(text AS BIGINT) IS NULL, 'HUGEINT', 'BIGINT')
        WHEN TRY_CAST(text AS DOUBLE) IS NOT NULL THEN 'DOUBLE'
        WHEN lower(text) IN ('true', 'false') THEN 'BOOLEAN'
        WHEN regexp_full_match(text, '\d{4}-\d\d?-\d\d?') THEN 'DATE'
        WHEN regexp_full_match(text, '\d\d?:\d\d(:[\d.]+)?') THEN 'TIME'
        WHEN regexp_matches(text, '^\d{4}[-/]\d') THEN 'TIMESTAMPTZ'
        ELSE 'VARCHAR'
    END AS type,
    bool_or(regexp_full_match(text, '0\d+')) AS padded
FROM batch
WHERE NOT list_contains($missing, lower(text))
GROUP BY ALL
