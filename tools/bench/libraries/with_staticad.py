"""staticad, by its function transforms or as a static program."""

from functools import partial

import staticad as sd
from staticad.nn import functional
from staticad.static import nn
from tools.bench.task import Task


class Library:
    name = "staticad"

    def __init__(self, spelling, dtype):
        self.spelling = spelling
        self.constant, self.silu = sd.to_tensor, functional.silu
        self.gelu = partial(functional.gelu, approximate=True)
        self.cond, self.while_loop, self.solve = nn.cond, nn.while_loop, sd.linalg.solve
        self.slope, self.gradients = sd.autograd.grad, sd.static.gradients
        self.Jacobian, self.Hessian = sd.autograd.Jacobian, sd.autograd.Hessian

    def __getattr__(self, name):
        return getattr(sd.func if hasattr(sd.func, name) else sd, name)

    @staticmethod
    def matrix(rows):
        return sd.stack([sd.stack(row) for row in rows])

    @staticmethod
    def segment_sum(values, segments, count):
        return sd.scatter(sd.zeros([count, *values.shape[1:]], values.dtype), segments, values, overwrite=False)

    @staticmethod
    def conv2d(x, weight):
        return functional.conv2d(x, sd.transpose(weight, [3, 2, 0, 1]), padding="SAME", data_format="NHWC")

    @staticmethod
    def pad(x, widths):
        return functional.pad(x, [width for pair in widths for width in pair])

    @staticmethod
    def jit(function, *arrays):
        return Task(partial(sd.func.jit(function), *arrays))

    resident = jit

    @staticmethod
    def graph(function, *arrays, any_rows=False, compiled=False):
        """Called by `Executor.run`, or as the function that `Executor.compile` gives."""
        shapes = [list(array.shape) for array in arrays]
        if any_rows:
            shapes[0][0] = None
        feed = {f"x{i}": array for i, array in enumerate(arrays)}
        with sd.program_guard(program := sd.Program(), sd.Program()):
            inputs = [sd.data(name, shape, feed[name].dtype) for name, shape in zip(feed, shapes, strict=True)]
            fetches = function(*inputs)
        if compiled:
            return Task(partial(sd.Executor().compile(program, inputs, fetches), *arrays))
        return Task(partial(sd.Executor().run, program, feed, fetches))
