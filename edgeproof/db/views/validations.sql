-- Each engine's score on the validation images. `validation_predictions` has the details.
SELECT s.run_id, s.stage_id, e.result_id AS evaluation_id, s.model, s.config, s.seed, s.target, e.runtime,
       s.precision, e.n_images, e.top1, e.top5, e.macro_top1
FROM ep_stage s
JOIN ep_evaluation e ON e.result_id = s.result_id
WHERE s.split = 'val'
