-- Each line as a record with the given structure, or null if it is not a JSON object.
SELECT if(starts_with(text, '{'), try(from_json(text, $structure)), NULL) AS record
FROM batch
