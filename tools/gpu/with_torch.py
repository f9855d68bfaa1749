"""PyTorch: eager, traced and compiled, or that and replayed as a CUDA graph."""

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from tools.gpu.problems import by_gradients, network


class Contender:
    def __init__(self, device, spelling):
        self._device, self._spelling = torch.device(device), spelling

    def put(self, array):
        return torch.tensor(array, device=self._device)

    @staticmethod
    def get(tensor):
        return tensor.cpu().numpy()

    def _prepare(self, function, tensors):
        if self._spelling != "eager":  # Tracing first flattens the nested derivatives, which compile cannot take.
            mode = "reduce-overhead" if self._spelling == "graphed" else None
            function = torch.compile(make_fx(function)(*tensors), mode=mode)

        def run(*values):
            results = function(*values)
            if self._device.type == "cuda":
                torch.cuda.synchronize()
            return results

        return run

    def row_jacobians(self, function, tensors):
        return self._prepare(lambda rows: [torch.vmap(torch.func.jacrev(lambda x: function(torch, x)))(rows)], tensors)

    def pde_gradient(self, residual, tensors):
        def derivatives(*values):
            x, *weights = (value.detach().requires_grad_() for value in values)
            d = by_gradients(
                network(torch, x, weights), lambda y: torch.autograd.grad(y.sum(), x, create_graph=True)[0]
            )
            return [gradient.detach() for gradient in torch.autograd.grad(torch.mean(residual(d) ** 2), weights)]

        return self._prepare(derivatives, tensors)
