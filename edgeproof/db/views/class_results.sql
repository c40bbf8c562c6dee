SELECT result_id AS evaluation_id, class_name, support, class_recall, class_precision, f1
FROM ep_class_score t
WHERE NOT EXISTS (SELECT 1 FROM ep_stage s WHERE s.result_id = t.result_id AND s.split = 'val')
