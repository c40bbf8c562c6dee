SELECT s.run_id, e.file_run_id, e.runtime, e.device, c."precision", c.name, c.level, e.n_stressed AS n_images,
       c.top1, c.missed, c.false_rejects, c.same_answers, c.holds
FROM ep_stage s
JOIN ep_explanation e ON e.result_id = s.result_id
JOIN ep_condition c ON c.result_id = s.result_id
