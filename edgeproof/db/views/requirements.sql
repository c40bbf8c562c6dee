-- About each candidate's file, unless `verdicts.judge` is 'recipe'.
SELECT s.run_id, r.candidate, r.requirement, r.required, r.measured, r.low, r.high, r.status,
       r.more_seeds, r.more_images, r.preprocess_ms, r.includes_preprocessing,
       NULLIF(r.class_name, '') AS "class", r.n_parts
FROM ep_stage s
JOIN ep_requirement r ON r.result_id = s.result_id
