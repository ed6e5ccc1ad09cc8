-- The keys and nesting of the JSON objects in `batch`, merged. One row.
SELECT json_group_structure(text::JSON)::VARCHAR AS structure
FROM batch
WHERE starts_with(text, '{') AND json_valid(text)
