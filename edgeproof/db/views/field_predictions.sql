SELECT s.run_id, p.path, p.label, p.predicted, p.confidence, p.decision, p.defect
FROM ep_stage s
JOIN ep_field_prediction p ON p.result_id = s.result_id
