"""CasADi, on the problems of scalar expressions that it is made for, called in place through its buffers."""

from types import SimpleNamespace

import casadi
import numpy as np


class Contender:
    def row_jacobians(self, function, arrays):
        *batch, length = arrays[0].shape
        x = casadi.SX.sym("x", length)
        scalars = SimpleNamespace(sin=casadi.sin, cos=casadi.cos, stack=lambda parts, _: casadi.vertcat(*parts))
        jacobian = casadi.densify(casadi.jacobian(function(scalars, _LastAxis(x)), x))
        mapped = casadi.Function("jacobian", [x], [jacobian.T]).map(int(np.prod(batch)))
        buffer, evaluate = mapped.buffer()
        result = np.empty((*batch, *jacobian.shape))
        buffer.set_res(0, memoryview(result.reshape(-1)))

        def run(value):
            buffer.set_arg(0, memoryview(value.reshape(-1)))
            evaluate()
            return [result]

        return run

    jacobian = row_jacobians


class _LastAxis:
    """Lets `x[..., i]` index a CasADi vector."""

    def __init__(self, vector):
        self._vector = vector

    def __getitem__(self, index):
        return self._vector[index[-1]]
