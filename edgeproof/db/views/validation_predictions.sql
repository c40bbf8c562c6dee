SELECT result_id AS evaluation_id, path, label, predicted, confidence, label_rank, runner_up, runner_up_confidence
FROM ep_prediction t
WHERE EXISTS (SELECT 1 FROM ep_stage s WHERE s.result_id = t.result_id AND s.split = 'val')
