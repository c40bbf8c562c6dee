-- Each candidate's decision rule. The figures are on the test split, unless they start with val_.
SELECT s.run_id, t.candidate, t.seed, t.fit, t.score, t.temperature, t.threshold,
       t.n_images, t.answered, t.error, t.n_unknown, t.unknown_accepted,
       t.val_n_images, t.val_answered, t.val_error, t.val_n_unknown, t.val_unknown_accepted,
       t.more_validation_images, t.more_unknown_images,
       t.reject_from, t.missed, t.false_rejects, t.val_missed, t.val_false_rejects
FROM ep_stage s
JOIN ep_threshold t ON t.result_id = s.result_id
