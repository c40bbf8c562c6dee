-- Every candidate that a run considered. `reason` says why one was dropped, and is NULL for the others.
SELECT run_id, model || '/' || config || '/' || target || '/' || "precision" AS candidate,
       model, config, target, "precision", round, dropped_in_round, reason, val_top1, p99_ms
FROM ep_planned_candidate
