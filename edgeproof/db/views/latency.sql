-- On ONNX Runtime a model's seeds share one measurement, and so one benchmark_id.
SELECT s.run_id, s.stage_id, b.result_id AS benchmark_id, s.model, s.config, s.seed, s.target, s.runtime,
       s.precision, t.batch_size, t.n_timings, t.mean_ms, t.p50_ms, t.p90_ms, t.p95_ms, t.p99_ms,
       t.p99_upper_ms, t.max_ms, t.device_p50_ms, t.device_p99_ms, t.images_per_s,
       b.preprocess_p50_ms, b.preprocess_p99_ms, t.peak_memory_mb, t.gpu_memory_mb,
       b.emulated, t.noisy, t.noise, t.throttled, t.throttled_by,
       b.device, b.jetpack, b.power_mode, b.gpu_mhz_limits, b.cpu_mhz_limits, b.threads, b.cuda_graphs,
       t.gpu_mhz, t.cpu_mhz, t.temperature_c, t.watts, t.joules_per_image, t.enqueue_p50_ms
FROM ep_stage s
JOIN ep_benchmark b ON b.result_id = s.result_id
JOIN ep_timing t ON t.result_id = b.result_id
WHERE s.kind = 'benchmark'
