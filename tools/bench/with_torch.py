"""PyTorch's function transforms, run eagerly or traced and compiled."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tools.bench.problems import network


class Contender:
    def __init__(self, compiled):
        self._compiled = compiled

    def _prepare(self, function, arrays):
        if self._compiled:  # Tracing first flattens the nested derivatives, which torch.compile cannot take.
            function = torch.compile(make_fx(function)(*map(torch.tensor, arrays)))
        return lambda *values: [result.numpy() for result in function(*map(torch.from_numpy, values))]

    def jacobian(self, function, arrays):
        return self._prepare(lambda x: [torch.func.jacrev(lambda x: function(torch, x))(x)], arrays)

    def row_jacobians(self, function, arrays):
        return self._prepare(lambda rows: [torch.vmap(torch.func.jacrev(lambda x: function(torch, x)))(rows)], arrays)

    def gradient(self, function, arrays):
        gradient = torch.func.grad(lambda *xs: function(torch, *xs), tuple(range(1, len(arrays))))
        return self._prepare(lambda *xs: gradient(*xs), arrays)

    def hessian(self, function, arrays):
        gradient = torch.func.grad(lambda data, w: function(torch, data, w), 1)
        return self._prepare(lambda data, w: [torch.func.jacrev(gradient, 1)(data, w)], arrays)

    def pde_gradient(self, residual, arrays):
        def derivatives(*tensors):
            x, *weights = (tensor.detach().requires_grad_() for tensor in tensors)

            def by_x(y):
                return torch.autograd.grad(y.sum(), x, create_graph=True)[0]

            u = network(torch, x, weights)
            du = by_x(u).unbind(1)
            loss = torch.mean(residual(torch, u, du, [by_x(first)[:, i] for i, first in enumerate(du)]) ** 2)
            return [gradient.detach() for gradient in torch.autograd.grad(loss, weights)]

        return self._prepare(derivatives, arrays)
