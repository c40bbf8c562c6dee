-- `part` is "class", or a slice's column.
SELECT s.run_id, p.part, p.value, p.n_images, p.top1, p.test_top1, p.change_low, p.change_high, p.clearly_worse,
       p.top1 - p.test_top1 AS change
FROM ep_stage s
JOIN ep_field_part p ON p.result_id = s.result_id
