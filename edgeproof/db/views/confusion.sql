SELECT result_id AS evaluation_id, label, predicted, n_images
FROM ep_confusion t
WHERE NOT EXISTS (SELECT 1 FROM ep_stage s WHERE s.result_id = t.result_id AND s.split = 'val')
