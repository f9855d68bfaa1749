"""CasADi, called in place through its buffers: its virtual machine, or with the spelling "C" its generated code."""

import os
import subprocess

import casadi
import numpy as np

from tools.bench.task import Task

_FEW_RESULTS = 1000


class Library:
    name = "casadi"

    def __init__(self, spelling, dtype):
        self.spelling = spelling
        self.stack, self.concat, self.sum, self.matrix = casadi.vcat, casadi.vcat, casadi.sum1, casadi.blockcat

    def __getattr__(self, name):
        return getattr(casadi, name)

    @staticmethod
    def roll(a, shift, axis):
        order = np.roll(np.arange(a.shape[axis]), shift).tolist()
        return a[:, order] if axis else a[order, :]

    @staticmethod
    def reshape(a, shape):
        """By rows, to a matrix or to a vector."""
        return casadi.reshape(a, shape[1], shape[0]).T if len(shape) == 2 else casadi.vec(a.T)

    @staticmethod
    def function(inputs, outputs):
        return casadi.Function("f", inputs, outputs, {"cse": True})

    @staticmethod
    def sparse(expression, values):
        """The SciPy matrix that has the pattern of `expression`."""
        return casadi.DM(expression.sparsity(), values).sparse()

    def buffered(self, inputs, outputs, *arrays, optimization="-O1"):
        """The results are the non-zeros of each output, by columns. Above -O1, long functions take very long."""
        function = self.function(inputs, outputs)
        if self.spelling == "C":
            function.generate("f.c")
            command = ["cc", optimization, "-march=native", "-shared", "-fPIC", "f.c", "-o", "f.so", "-lm"]
            subprocess.run(command, check=True)
            function = casadi.external("f", os.path.abspath("f.so"))
        buffer, evaluate = function.buffer()
        arguments = [np.array(array, float).ravel() for array in arrays]
        results = [np.zeros(function.nnz_out(i)) for i in range(function.n_out())]
        self._kept = function, buffer, arguments  # `evaluate` holds only their addresses.
        for i, argument in enumerate(arguments):
            buffer.set_arg(i, memoryview(argument))
        for i, result in enumerate(results):
            buffer.set_res(i, memoryview(result))
        copies = [(argument, argument.copy()) for argument in arguments]

        def in_place():
            evaluate()
            return results

        def copying():
            for argument, given in copies:
                argument[:] = given
            evaluate()
            return [result.copy() for result in results]

        # A tiny call is mostly handing the point in and the results out, which the others have to do too.
        return Task(copying if sum(result.size for result in results) < _FEW_RESULTS else in_place)
