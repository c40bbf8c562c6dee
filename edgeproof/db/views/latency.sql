-- One row for each engine and batch size, timed in a tight loop.
--
-- p50_ms to max_ms   The wall time of one batch. On TensorRT it runs from the input in pinned memory to the
--                    logits back on the host.
-- p99_upper_ms       An upper bound on p99 with 95% confidence. It assumes independent timings, so distrust it
--                    where `noisy` is set. NULL below 299 timings.
-- device_*           The GPU's time without the copies, by CUDA events. On a CPU it is the wall time.
-- enqueue_p50_ms     The CPU's time to launch the kernels. If it is near device_p50_ms, the GPU is waiting for
--                    the CPU. NULL on ONNX Runtime.
-- images_per_s       Over the whole measurement, one batch at a time.
-- preprocess_*       Preparing one decoded frame on that machine's CPU, over a tenth as many timings. The other
--                    columns leave it out.
-- peak_memory_mb     The most resident memory that the runtime and the engine add to the process.
-- gpu_memory_mb      The engine, its buffers, and the scratch memory of its largest batch size, which TensorRT
--                    takes whichever size runs. CUDA's own context comes on top.
-- noisy, noise       Set, with the reason, if the warm-up never settled, the rounds' medians differ by over 10%,
--                    p99 is over three times the median, the mean is over twice the median, or the process
--                    stalled (one step took ten times as long as usual, and half a second longer).
-- emulated           The CPU computes FP16 in FP32 kernels.
--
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
WHERE s.kind = 'benchmark' AND s.seed IS NOT NULL
