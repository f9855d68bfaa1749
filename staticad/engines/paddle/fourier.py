"""The kernel of the complex Fourier transform. The real ones are spelled with it."""

from __future__ import annotations

import paddle

from staticad import prims
from staticad.engines.paddle.emitter import KERNELS, Emitter
from staticad.engines.paddle.layout import reshaped
from staticad.engines.paddle.values import Value
from staticad.ir import Node, sizes
from staticad.prims.fourier import divisor_of


def _dft(emitter: Emitter, node: Node, *operands: Value) -> Value:
    axis, last, length = node.attrs["axis"], node.ndim - 1, node.attrs["length"]
    parts = [prims.transpose(x, prims.moved_order(node.ndim, axis, last)) for x in node.inputs]
    batch = parts[0].shape[:-1]
    count = sizes.product(batch)
    lines = [prims.reshape(x, (count, length)) for x in parts]
    if not sizes.at_most(1, count):  # Paddle refuses an empty batch.
        lines = [prims.concat([x, prims.full((1, length), 0, node.dtype)], 0) for x in lines]
    z = paddle._C_ops.fft_c2c(paddle.complex(*map(emitter.value, lines)), [1], "backward", True)
    both = paddle.slice(paddle.concat([paddle.real(z), paddle.imag(z)], 1), [0], [0], emitter.shape([count]))
    both = reshaped(emitter, both / emitter.value(divisor_of(node)), (*batch, 2 * length))
    return paddle.transpose(both, list(prims.moved_order(node.ndim, last, axis)))


KERNELS[prims.dft] = _dft
