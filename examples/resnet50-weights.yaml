# "ResNet-50" names weights five points apart. This scores three of them, untrained, each with its own preprocessing.
# Put ImageNet as it is distributed, or folders named by synset (n01440764), in data/imagenet, beside this file.
name: resnet50-weights
dataset:
  path: data/imagenet
models:
  - {name: v1, weights: "torchvision:resnet50/IMAGENET1K_V1"}
  - {name: v2, weights: "torchvision:resnet50/IMAGENET1K_V2"}
  - {name: a1, weights: "timm:resnet50.a1_in1k"}
configs:
  - {name: as-is, epochs: 0}
seeds: [0]
targets:
  - {name: cpu, precisions: [fp32]}
baseline: v1
