"""staticad and Paddle, which run the same script."""

from tools.bench.problems import network, rk4_loss


class Contender:
    def __init__(self, library):
        self.xp, self.ad = library, library.incubate.autograd

    def _prepare(self, derivatives, arrays, any_batch=False):
        xp = self.xp
        xp.enable_static()
        program = xp.static.Program()
        with xp.static.program_guard(program, xp.static.Program()):
            shapes = [list(array.shape) for array in arrays]
            if any_batch:
                shapes[0][0] = None
            inputs = [xp.static.data(f"in{i}", shapes[i], array.dtype.name) for i, array in enumerate(arrays)]
            for variable in inputs:
                variable.stop_gradient = False
            fetches = derivatives(*inputs)
        executor, names = xp.static.Executor(xp.CPUPlace()), [f"in{i}" for i in range(len(arrays))]
        return lambda *values: executor.run(program, dict(zip(names, values, strict=True)), fetches)

    def value(self, function, arrays):
        return self._prepare(lambda x: [function(self.xp, x)], arrays)

    def ode_gradient(self, velocity, arrays, **options):
        xp = self.xp
        return self._prepare(lambda *xs: self.ad.grad(rk4_loss(xp, xp.scan, velocity, *xs, **options), xs), arrays)

    def jacobian(self, function, arrays, batched=False):
        return self._prepare(lambda x: [self.ad.Jacobian(lambda x: function(self.xp, x), x, batched)[:]], arrays)

    def row_jacobians(self, function, arrays):
        return self.jacobian(function, arrays, batched=True)

    def gradient(self, function, arrays):
        return self._prepare(lambda *xs: self.xp.static.gradients(function(self.xp, *xs), list(xs[1:])), arrays)

    def hessian(self, function, arrays):
        return self._prepare(lambda data, w: [self.ad.Hessian(lambda w: function(self.xp, data, w), w)[:]], arrays)

    def pde_gradient(self, residual, arrays):
        def derivatives(x, *weights):
            u = network(self.xp, x, weights)
            gradient = self.ad.grad(u, x)
            du = [gradient[:, i] for i in range(x.shape[1])]
            ddu = [self.ad.grad(first, x)[:, i] for i, first in enumerate(du)]
            errors = residual(self.xp, u, du, ddu)
            return self.xp.static.gradients(self.xp.mean(errors * errors), list(weights))

        return self._prepare(derivatives, arrays, any_batch=True)
