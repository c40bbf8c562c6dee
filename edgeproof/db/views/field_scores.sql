-- One row for each `edgeproof score`. `study` and `file_run_id` say where the file comes from.
SELECT s.run_id, u.started_at, f.study, f."release", f.file_run_id, f.sha256, f.runtime, f.device, f.photographs,
       f.n_images, f.n_labelled, f.top1, f.top1_low, f.top1_high, f.test_top1, f.clearly_worse, f.drifted, f.headline,
       f.drift_ruled_out, f.missed, f.false_rejects, f.answered
FROM ep_stage s
JOIN ep_run u ON u.run_id = s.run_id
JOIN ep_field_score f ON f.result_id = s.result_id
