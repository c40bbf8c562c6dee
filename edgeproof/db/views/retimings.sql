-- The second, longer timing of an engine whose first left `p99_ms` open. The verdict judges this one.
SELECT s.run_id, s.stage_id, t.result_id AS benchmark_id, s.model, s.config, s.seed, s.target, s.precision,
       t.batch_size, t.n_timings, t.p50_ms, t.p99_ms, t.images_per_s, t.noisy, t.noise
FROM ep_stage s
JOIN ep_timing t ON t.result_id = s.result_id
WHERE s.kind = 'retime' AND s.seed IS NOT NULL
