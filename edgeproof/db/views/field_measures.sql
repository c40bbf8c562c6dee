-- `kind` is rate (top-1, or a rate of the file's decisions), decision (its share of all the photographs) or drift.
-- `flagged` means clearly worse, or drifted. For drift, `change` is the share of the images that have moved.
SELECT s.run_id, m.kind, m.measure, m.class_name AS "class", m.test, m.field, m.field_low, m.field_high,
       m.change, m.change_low, m.change_high, m.flagged
FROM ep_stage s
JOIN ep_field_measure m ON m.result_id = s.result_id
