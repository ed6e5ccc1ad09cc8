-- One row per item number asked for.
SELECT item_id AS number, item AS raw
FROM items
WHERE item_id IN (SELECT unnest($numbers))
