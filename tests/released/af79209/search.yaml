name: search
dataset: {path: data}
models:
  - {name: small, weights: "timm:test_efficientnet", pretrained: false}
configs:
  - {name: quick, epochs: 2, image_size: 32, augment: none, batch_size: 12}
seeds: [0]
targets:
  - name: cpu
    precisions: [fp32]
    timing: {timings: 300, min_seconds: 0, max_warmup_seconds: 0}
calibration: {images: 24}
search: {minutes: 1}
requirements: {p99_ms: 500}
