"""Faster gradients on a CPU, for depthwise convolutions and for squeeze-and-excitation.

oneDNN has no fast kernel for the weight gradient of a depthwise filter wider than 3, nor for the input
gradient of a strided one in bfloat16. Those two took most of a training step of EfficientNet or MobileNet.
Each is itself a depthwise convolution, for which it does have a fast kernel.
"""

from typing import Any

import torch
from timm.models._efficientnet_blocks import SqueezeExcite
from torch import nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


def speed_up_gradients(network: nn.Module) -> None:
    """Changes the layers in place. Their outputs and their state stay the same."""
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _is_plain_depthwise(layer):
            layer.__class__ = _DepthwiseConv2d
        elif type(layer) is SqueezeExcite:
            layer.__class__ = _SqueezeExcite


class _SqueezeExcite(SqueezeExcite):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # A mean's gradient is written out with the channels first, and is slow to add to one that has them
        # last. A sum's is only a view.
        means = x.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3])
        gates: torch.Tensor = self.gate(self.conv_expand(self.act1(self.conv_reduce(means))))
        return x * gates


def _is_plain_depthwise(layer: nn.Conv2d) -> bool:
    side = layer.kernel_size[0]
    return (
        layer.groups == layer.in_channels == layer.out_channels > 1
        and side % 2 == 1
        and (layer.kernel_size, layer.padding, layer.dilation) == ((side, side), (side // 2,) * 2, (1, 1))
        and layer.stride[0] == layer.stride[1]
        and layer.padding_mode == "zeros"
    )


class _DepthwiseConv2d(nn.Conv2d):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not (torch.is_grad_enabled() and self.weight.requires_grad):
            return super().forward(input)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else input.dtype
        bias = None if self.bias is None else self.bias.to(dtype)
        output: torch.Tensor = _Depthwise.apply(input.to(dtype), self.weight.to(dtype), bias, self.stride[0])
        return output


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, images: torch.Tensor, filters: torch.Tensor, bias: torch.Tensor | None, stride: int
    ) -> torch.Tensor:
        context.save_for_backward(images, filters)
        context.stride = stride
        return functional.conv2d(images, filters, bias, stride, filters.shape[2] // 2, 1, len(filters))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        (images, filters), stride = context.saved_tensors, context.stride
        (count, channels, height, width), side = images.shape, filters.shape[2]
        padding = side // 2

        of_images = None
        if context.needs_input_grad[0]:
            spread = gradient
            if stride > 1:
                spread = torch.zeros_like(images)
                spread[:, :, ::stride, ::stride] = gradient
            of_images = functional.conv2d(spread, filters.flip(2, 3), None, 1, padding, 1, channels)

        if side <= 3:
            of_filters = conv2d_weight(images, filters.shape, gradient, stride, padding, 1, channels)
        else:
            # Every channel of every image is one channel of a single image, and its gradient is its filter.
            stacked = images.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
            kernels = gradient.reshape(-1, 1, *gradient.shape[2:])
            each = functional.conv2d(stacked, kernels, None, 1, padding, stride, count * channels)
            of_filters = each[0, :, :side, :side].reshape(count, *filters.shape).sum(0)
        return of_images, of_filters, gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None, None
