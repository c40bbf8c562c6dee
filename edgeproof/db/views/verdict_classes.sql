-- The report's table of classes: for the recommended candidate or else the nearest, without leaked images.
SELECT s.run_id, c.target, c.candidate, c.class_name, c.support, c.class_recall, c.recall_low, c.recall_high,
       c.class_precision
FROM ep_stage s
JOIN ep_verdict_class c ON c.result_id = s.result_id
