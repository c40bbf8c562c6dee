-- Without the leaked test images. The columns `judged_...` are what the verdict is about: the file of
-- `seed_to_ship`, unless it judges recipes. The other figures are over all seeds. No p99 includes `preprocess_ms`.
SELECT s.run_id, c.candidate, c.model, c.config, c.target, c.precision, c.n_seeds,
       c.top1, c.top1_sd, c.top1_low, c.top1_high, c.top1_with_leaks, c.top5, c.macro_top1,
       c.p50_ms, c.p99_ms, c.images_per_s, c.size_mb, c.status, c.recommended, c.pareto, c.remark,
       c.seed_to_ship, COALESCE(c.judged_top1, c.top1) AS judged_top1,
       COALESCE(c.judged_top1_low, c.top1_low) AS judged_top1_low,
       COALESCE(c.judged_top1_high, c.top1_high) AS judged_top1_high,
       CASE WHEN c.seed_to_ship IS NULL THEN c.p99_ms ELSE c.judged_p99_ms END AS judged_p99_ms,
       COALESCE(c.judged_size_mb, c.size_mb) AS judged_size_mb, c.preprocess_ms
FROM ep_stage s
JOIN ep_candidate c ON c.result_id = s.result_id
