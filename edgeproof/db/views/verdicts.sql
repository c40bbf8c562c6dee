-- One row for each run and target. `answer` is ship, none_qualifies or cannot_tell.
-- `reason_code` says why: it is 'failed' where failed stages left no result to judge.
SELECT s.run_id, u.study, d.target, d.ship_on, d.answer, d.candidate, d.seed, d.headline, d.reason,
       d.incomplete, d.leaks_change_it, COALESCE(d.rule, 1) AS rule, COALESCE(d.judge, 'recipe') AS judge,
       d.reason_code, d.nearest, d.alarms, d.next_step, d.error,
       (SELECT count(*) FROM ep_stage f WHERE f.run_id = s.run_id AND f.state = 'failed') AS failed_stages
FROM ep_stage s
JOIN ep_run u ON u.run_id = s.run_id
JOIN ep_decision d ON d.result_id = s.result_id
