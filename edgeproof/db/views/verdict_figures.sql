-- The report's figures that no other view has, one in a row, without leaked images. `section` says what `item`
-- and `other` are: judged (neither), inspection (a class or NULL for all; good or defective), step (a class or
-- NULL; the precision before), slice (its value; its column), class (a class; the precision of this recall),
-- confusion (a class; what it is taken for), rival (NULL; the other candidate).
SELECT s.run_id, f.target, f.section, f.candidate, f.item, f.other, f.figure, f.value, f.low, f.high
FROM ep_stage s
JOIN ep_verdict_figure f ON f.result_id = s.result_id
