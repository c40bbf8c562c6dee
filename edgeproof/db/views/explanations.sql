-- One row for each `edgeproof explain`. `photographs` is null where it looked at the validation images.
SELECT s.run_id, e.study, e.file_run_id, e.candidate, e.sha256, e.runtime, e.device, e.photographs, e.n_images,
       e.method, e.hottest_drop, e.random_drop, e.maps_are_true, e.pointing, e.pointing_by_chance,
       e.n_right, e.n_survived, e.ignores_marks
FROM ep_stage s
JOIN ep_explanation e ON e.result_id = s.result_id
