SELECT s.run_id, i.path, i.sha256, i.label, i.split, i."group"
FROM ep_stage s
JOIN ep_image_list l ON l.result_id = s.result_id
JOIN ep_image i ON i.result_id = COALESCE(l.stored_with, l.result_id) AND i.split = l.split
