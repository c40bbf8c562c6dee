-- A finished stage shows the attempt that made its result, in whichever run; any other, its own last attempt.
SELECT s.run_id, s.stage_id, s.kind, s.name, s.state, s.reused,
       (SELECT count(*) FROM ep_attempt n WHERE n.stage_id = s.stage_id) AS attempts,
       CASE WHEN s.reused THEN 0 ELSE a.seconds END AS seconds,
       a.host, s.error,
       s.model, s.config, s.seed, s.target, s.precision, s.split, s.pool,
       a.device, a.libraries, a.edgeproof_version, u.git_commit, a.started_at, a.progress,
       r.key, a.stage_id AS computed_by, s.retry_helps, s.ssh
FROM ep_stage s
JOIN ep_run u ON u.run_id = s.run_id
LEFT JOIN ep_result r ON r.result_id = s.result_id
LEFT JOIN ep_attempt a ON a.attempt_id = coalesce(
    r.attempt_id, (SELECT max(l.attempt_id) FROM ep_attempt l WHERE l.stage_id = s.stage_id))
