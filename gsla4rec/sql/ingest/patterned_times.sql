-- Each text as a time, by a strptime pattern. Null where it does not fit.
SELECT try(try_strptime(trim(text), $pattern)::TIMESTAMPTZ_NS) AS time
FROM batch
