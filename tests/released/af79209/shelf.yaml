name: shelf
dataset: {path: data}
models:
  - {name: small, weights: "timm:test_efficientnet", pretrained: false}
configs:
  - {name: quick, epochs: 10, image_size: 32, augment: none, batch_size: 12}
seeds: [0]
targets:
  - name: cpu
    precisions: [fp32, int8]
    timing: {timings: 300, min_seconds: 0, max_warmup_seconds: 0}
calibration: {images: 24}
requirements: {top1: 0.2, p99_ms: 500, max_error: 0.6, min_answered: 0.2, max_class_drop: 0.5}
baseline: production
