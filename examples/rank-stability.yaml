# Does the best model stay best when the recipe changes? docs/tutorial.md runs it.
# Put your class folders in data/shelf, beside this file.
# It is sized for two CPU cores. With a GPU, raise the image sizes and the epochs.
name: rank-stability
dataset:
  path: data/shelf
models:
  - {name: resnet18, weights: "timm:resnet18.a1_in1k"}
  - {name: resnet50, weights: "timm:resnet50.a1_in1k"}
  - {name: scratch, weights: "timm:resnet10t", pretrained: false}  # the control: what pretraining is worth
configs:
  - {name: frozen-96, image_size: 96, epochs: 10, augment: none, freeze_backbone: true}
  - {name: tuned-64, image_size: 64, epochs: 3, augment: light}
  - {name: tuned-96, image_size: 96, epochs: 3, augment: light}
seeds: [0, 1, 2]
targets:
  - {name: cpu, precisions: [fp32]}
requirements: {top1: 0.70, p99_ms: 30}
