"""Rounds a layer's weights to integers, with one scale for each output channel."""

from dataclasses import dataclass

import numpy as np

from edgeproof.quantize.graph import Array


@dataclass(frozen=True)
class Rounded:
    levels: Array
    """int8, shaped like the weights, output channels first."""
    scales: Array
    shift: Array
    """The mean error that rounding adds to each output channel. The bias takes it back."""


def round_weights(weights: Array, scales: Array, limit: int, input_means: Array) -> Rounded:
    """`weights` is (outputs, inputs of one group, *kernel); `input_means` covers the inputs of all groups."""
    kernels = weights.reshape(*weights.shape[:2], -1)
    exact = kernels / scales.astype(np.float32)[:, None, None]
    levels = np.clip(_round_keeping_sums(exact), -limit, limit)
    by_group = input_means.reshape(-1, weights.shape[1])
    errors = np.einsum("oik->oi", levels - exact).reshape(len(by_group), -1, weights.shape[1])
    shift = np.einsum("goi,gi->go", errors, by_group).reshape(-1) * scales
    return Rounded(levels.astype(np.int8).reshape(weights.shape), scales, shift)


def _round_keeping_sums(exact: Array) -> Array:
    """Rounds so that each kernel's sum is off by half a level at most.

    Neighbouring pixels are alike, so errors that cancel within a kernel mostly cancel in its output.
    """
    levels = np.rint(exact)
    if exact.shape[-1] == 1:
        return np.asarray(levels)
    flat, errors = levels.reshape(-1, exact.shape[-1]), (levels - exact).reshape(-1, exact.shape[-1])
    excess = np.rint(np.einsum("nk->n", errors))
    while (rows := np.flatnonzero(excess)).size:
        sign = np.sign(excess[rows])
        # In each row, the value that was nearest to a tie is rounded the other way.
        columns = (errors[rows] * sign[:, None]).argmax(axis=1)
        for array in (flat, errors):
            array[rows, columns] -= sign
        excess[rows] -= sign
    return np.asarray(flat.reshape(exact.shape))
