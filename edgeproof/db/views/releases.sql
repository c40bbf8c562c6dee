-- `sha256` is that of the file that ships: model.onnx, or model.engine for TensorRT.
SELECT r.study, r.target, r.number AS "release", r.run_id, r.candidate, r.seed, r.runtime, r.sha256, r.top1,
       r.n_classes, r.recommended, r.promoted_at,
       NOT EXISTS (
           SELECT 1 FROM ep_release later
           WHERE later.study = r.study AND later.target = r.target AND later.number > r.number
       ) AS in_production
FROM ep_release r
