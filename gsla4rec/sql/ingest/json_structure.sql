-- The keys and nesting of the JSON objects in `piece`, merged. One row.
SELECT json_group_structure(text::JSON)::VARCHAR AS structure
FROM piece
WHERE starts_with(text, '{') AND json_valid(text)
