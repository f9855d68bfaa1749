"""JAX under `jit`."""

import jax
import jax.numpy as jnp
import numpy as np

from tools.bench.problems import network, rk4_loss

jax.config.update("jax_enable_x64", True)


class Contender:
    def __init__(self, forward):
        self._forward = forward
        self._jacobian = jax.jacfwd if forward else jax.jacrev

    @staticmethod
    def _prepare(function):
        compiled = jax.jit(function)
        return lambda *values: [np.asarray(result) for result in compiled(*values)]

    def value(self, function, arrays):
        return self._prepare(lambda x: [function(jnp, x)])

    def ode_gradient(self, velocity, arrays, **options):
        return self._prepare(jax.grad(lambda *xs: rk4_loss(jnp, jax.lax.scan, velocity, *xs, **options), (0, 1)))

    def jacobian(self, function, arrays):
        return self._prepare(lambda x: [self._jacobian(lambda x: function(jnp, x))(x)])

    def row_jacobians(self, function, arrays):
        return self._prepare(lambda rows: [jax.vmap(self._jacobian(lambda x: function(jnp, x)))(rows)])

    def gradient(self, function, arrays):
        return self._prepare(jax.grad(lambda *xs: function(jnp, *xs), tuple(range(1, len(arrays)))))

    def hessian(self, function, arrays):
        return self._prepare(lambda data, w: [self._jacobian(jax.grad(lambda w: function(jnp, data, w)))(w)])

    def pde_gradient(self, residual, arrays):
        def along(f, i):
            if self._forward:
                return lambda x: jax.jvp(f, [x], [jnp.zeros_like(x).at[:, i].set(1)])[1]
            return lambda x: jax.grad(lambda x: f(x).sum())(x)[:, i]

        def loss(weights, x):
            def u(x):
                return network(jnp, x, weights)

            du = [along(u, i) for i in range(x.shape[1])]
            return jnp.mean(residual(jnp, u(x), [f(x) for f in du], [along(f, i)(x) for i, f in enumerate(du)]) ** 2)

        return self._prepare(lambda x, *weights: jax.grad(loss)(weights, x))
