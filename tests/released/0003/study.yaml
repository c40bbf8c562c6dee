name: shelf
dataset: {path: data, on_leak: drop}
models:
  - {name: small, weights: "timm:test_efficientnet", pretrained: false}
configs:
  - {name: quick, epochs: 8, image_size: 32, augment: none, batch_size: 12}
seeds: [0]
targets:
  - name: cpu
    runtime: onnxruntime
    precisions: [fp32, int8]
    batch_sizes: [1, 4]
    timing: {timings: 20, min_seconds: 0, max_warmup_seconds: 0}
calibration: {images: 24, method: auto}
requirements: {top1: 0.10}
baseline: small
min_gain: 0.005
