"""staticad's function transforms under `jit`. Whatever is done for each point is written for one point, and mapped."""

import staticad as sd
from staticad import func
from tools.bench.problems import network, rk4_loss


class Contender:
    def __init__(self, forward):
        self._forward = forward
        self._jacobian = func.jacfwd if forward else func.jacrev

    def value(self, function, arrays):
        return func.jit(lambda x: [function(sd, x)])

    def ode_gradient(self, velocity, arrays, *, checkpointed=False, **options):
        if checkpointed:
            options["wrap"] = func.checkpoint
        return func.jit(func.grad(lambda *xs: rk4_loss(sd, sd.scan, velocity, *xs, **options), (0, 1)))

    def jacobian(self, function, arrays):
        return func.jit(lambda x: [self._jacobian(lambda x: function(sd, x))(x)])

    def row_jacobians(self, function, arrays):
        return func.jit(lambda rows: [func.vmap(self._jacobian(lambda x: function(sd, x)))(rows)])

    def gradient(self, function, arrays):
        return func.jit(func.grad(lambda *xs: function(sd, *xs), tuple(range(1, len(arrays)))))

    def hessian(self, function, arrays):
        return func.jit(lambda data, w: [self._jacobian(func.grad(lambda w: function(sd, data, w)))(w)])

    def pde_gradient(self, residual, arrays):
        """The forward spelling takes the diagonal of `hessian`, and the reverse one nests `grad`."""

        def error(weights, point):
            def u(point):
                return network(sd, point, weights)

            def second(i):
                return func.grad(lambda point: func.grad(u)(point)[i])(point)[i]

            ddu = sd.diagonal(func.hessian(u)(point)) if self._forward else [second(i) for i in range(len(point))]
            return residual(sd, u(point), func.grad(u)(point), ddu)

        def loss(weights, points):
            return sd.mean(func.vmap(error, (None, 0))(weights, points) ** 2)

        return func.jit(lambda points, *weights: func.grad(loss)(weights, points))
