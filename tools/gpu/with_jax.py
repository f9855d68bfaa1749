"""JAX under `jit`. Inner derivatives are all forward, all reverse, or mixed: the first reverse, the rest forward."""

import jax
import jax.numpy as jnp
import numpy as np

from tools.gpu.problems import network

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_default_matmul_precision", "highest")  # The default is TF32, which the others do not use.


class Contender:
    def __init__(self, device, spelling):
        self._device, self._spelling = jax.devices(device)[0], spelling

    def put(self, array):
        return jax.device_put(array, self._device)

    get = staticmethod(np.asarray)

    @staticmethod
    def _prepare(function):
        compiled = jax.jit(function)
        return lambda *values: jax.block_until_ready(compiled(*values))

    def row_jacobians(self, function, arrays):
        jacobian = jax.jacfwd if self._spelling == "forward" else jax.jacrev
        return self._prepare(lambda rows: [jax.vmap(jacobian(lambda x: function(jnp, x)))(rows)])

    def pde_gradient(self, residual, arrays):
        def along(f, axis, is_first):
            if self._spelling == "forward" or (self._spelling == "mixed" and not is_first):
                return lambda x: jax.jvp(f, [x], [jnp.zeros_like(x).at[:, axis].set(1)])[1]
            return lambda x: jax.grad(lambda x: f(x).sum())(x)[:, axis]

        def loss(weights, points):
            def derivative(axes):
                if not axes:
                    return lambda x: network(jnp, x, weights)
                return along(derivative(axes[:-1]), axes[-1], len(axes) == 1)

            return jnp.mean(residual(lambda *axes: derivative(axes)(points)) ** 2)

        return self._prepare(lambda x, *weights: jax.grad(loss)(weights, x))
