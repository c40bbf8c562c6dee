# Fifty products on a Jetson: is the small model good enough, and in which precision?
# It needs a board that you can ssh to (docs/ssh.md), and your photographs in data/shelf, beside this file.
name: retail
dataset:
  path: data/shelf
models:
  - {name: resnet50, weights: "torchvision:resnet50/IMAGENET1K_V2"}
  - {name: mobilenet, weights: "timm:mobilenetv2_100.ra_in1k"}
configs:
  - {name: light, epochs: 10, augment: light}
seeds: [0, 1, 2]
targets:
  - {name: orin, runtime: tensorrt, ssh: me@orin.local, precisions: [fp32, fp16, int8], batch_sizes: [1, 4]}
calibration: {images: 500, method: auto}
requirements: {top1: 0.90, p99_ms: 30}
baseline: resnet50
