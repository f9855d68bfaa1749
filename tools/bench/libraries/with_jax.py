"""JAX under `jit`."""

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np

from tools.bench.task import Task


class Library:
    name = "jax"

    def __init__(self, spelling, dtype):
        jax.config.update("jax_enable_x64", dtype == "float64")
        self.spelling = spelling
        self.constant, self.matrix, self.concat, self.solve = jnp.asarray, jnp.array, jnp.concatenate, jnp.linalg.solve
        self.silu, self.logsumexp, self.lgamma = jax.nn.silu, jax.nn.logsumexp, jax.scipy.special.gammaln
        self.scan, self.cond, self.detach = jax.lax.scan, jax.lax.cond, jax.lax.stop_gradient
        self.segment_sum, self.gelu = jax.ops.segment_sum, jax.nn.gelu

    def __getattr__(self, name):
        return getattr(jnp if hasattr(jnp, name) else jax, name)

    @staticmethod
    def conv2d(x, weight):
        return jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))

    @staticmethod
    def while_loop(test, body, state):
        return jax.lax.while_loop(lambda state: test(*state), lambda state: tuple(body(*state)), tuple(state))

    @staticmethod
    def jit(function, *arrays):
        """`function` must return a sequence of arrays."""
        compiled = jax.jit(function)
        return Task(lambda: [np.asarray(result) for result in compiled(*arrays)])

    @staticmethod
    def resident(function, *arrays):
        compiled, arguments = jax.jit(function), jax.device_put(arrays)
        return Task(lambda: jax.block_until_ready(compiled(*arguments)))
