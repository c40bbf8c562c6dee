-- One row for each model, config and seed: exactly which weights, trained how, and seeing images how.
SELECT s.run_id, s.model, s.config, s.seed, s.weights, coalesce(t.weights_sha256, x.file_sha256) AS weights_sha256,
       x.image_size, x.resize, x.crop_mode, x.interpolation, x.mean, x.std,
       t.lr, t.arithmetic, t.best_epoch, t.val_top1, x.logit_error,
       coalesce(x.image_width, x.image_size) AS image_width, coalesce(x.resize_width, x.resize) AS resize_width,
       coalesce(x.channels, 'rgb') AS channels, x.n_outputs
FROM ep_stage s
JOIN ep_export x ON x.result_id = s.result_id
LEFT JOIN ep_stage f ON f.run_id = s.run_id AND f.kind = 'fine_tune' AND f.model = s.model
    AND f.config = s.config AND f.seed = s.seed
LEFT JOIN ep_training t ON t.result_id = f.result_id
