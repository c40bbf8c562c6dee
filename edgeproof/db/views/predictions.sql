SELECT result_id AS evaluation_id, path, label, predicted, confidence, label_rank, runner_up, runner_up_confidence
FROM ep_prediction
