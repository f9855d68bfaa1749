"""PyTorch: "eager", as its physics-informed libraries run, or "compiled" by Inductor."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tools.bench.task import Task


class Library:
    name = "torch"

    def __init__(self, spelling, dtype):
        self.spelling = spelling
        self.grad, self.jacrev = torch.func.grad, torch.func.jacrev

    def __getattr__(self, name):
        return getattr(torch, name)

    @staticmethod
    def slope(y, x):
        return torch.autograd.grad(y.sum(), x, create_graph=True, materialize_grads=True)[0]

    @staticmethod
    def gradients(y, xs, retain_graph=False):
        return torch.autograd.grad(y.sum(), xs, retain_graph=retain_graph, materialize_grads=True)

    def jit(self, function, *arrays):
        """`function` must return a sequence of tensors."""
        if self.spelling == "compiled":  # Tracing first flattens the nested derivatives, which compile cannot take.
            function = torch.compile(make_fx(function)(*map(torch.from_numpy, arrays)))
        return Task(lambda: [result.numpy() for result in function(*map(torch.from_numpy, arrays))])

    def graph(self, function, *arrays, any_rows=False):
        def recorded(*tensors):
            return [y.detach() for y in function(*(tensor.detach().requires_grad_() for tensor in tensors))]

        return self.jit(recorded, *arrays)
