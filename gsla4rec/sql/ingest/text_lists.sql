-- A list written as text: 1 2 3, or 1,2,3, or ['a', 'b'], or ['a' 'b'] as NumPy prints it.
WITH unbracketed AS (
    SELECT trim(text::VARCHAR, e'[] \n') AS text FROM batch
),

split AS (
    SELECT
        CASE
            WHEN text = '' OR regexp_matches(text, '^@(CONVERTED_FROM|ITEM=)') THEN []  -- SPMF's heading
            WHEN regexp_matches(text, '^["'']') THEN
                [quoted[2:-2] FOR quoted IN regexp_extract_all(text, '"[^"]*"|''[^'']*''')]
            WHEN regexp_matches(text, '[,;|]') THEN regexp_split_to_array(text, '\s*[,;|]\s*')
            ELSE regexp_split_to_array(text, '\s+')
        END AS elements
    FROM unbracketed
)

SELECT elements FROM split
