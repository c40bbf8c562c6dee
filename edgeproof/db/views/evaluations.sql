-- Every scoring of a run on the test split, PyTorch's own included.
SELECT s.run_id, s.stage_id, e.result_id AS evaluation_id, s.model, s.weights, s.config, s.seed, s.target,
       e.runtime, coalesce(s.precision, 'fp32') AS "precision", e.emulated, a.device,
       e.n_images, e.top1, e.top5, e.macro_top1
FROM ep_stage s
JOIN ep_evaluation e ON e.result_id = s.result_id
JOIN ep_result r ON r.result_id = e.result_id
JOIN ep_attempt a ON a.attempt_id = r.attempt_id
WHERE s.split = 'test'
