-- The camera-paced and sustained measurements, at a batch of one.
SELECT s.run_id, m.result_id AS benchmark_id, s.model, s.config, s.seed, s.target, s.precision, m.mode,
       m.n_timings, m.mean_ms, m.p50_ms, m.p90_ms, m.p95_ms, m.p99_ms, m.p99_upper_ms, m.max_ms,
       m.device_p50_ms, m.device_p99_ms, m.images_per_s, m.noisy, m.noise, m.throttled, m.throttled_by,
       m.gpu_mhz, m.cpu_mhz, m.temperature_c, m.watts, m.joules_per_image, m.enqueue_p50_ms
FROM ep_stage s
JOIN ep_mode_timing m ON m.result_id = s.result_id
WHERE s.kind = 'benchmark' AND s.seed IS NOT NULL
