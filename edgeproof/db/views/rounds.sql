-- One row for each time that a run's plan grew.
SELECT run_id, round, policy, summary, decided_at
FROM ep_round
