"""The matrix kernels of the CUDA engine, on arrays that only NumPy's protocols can reach."""

import numpy as np
import pytest
from helpers import assert_close, random
from simulated_gpu.arrays import GpuArray

from staticad.engines.cuda.matrices import device_kernel
from staticad.prims import matrices


def on_device(op, *arrays, **attrs):
    operands = [GpuArray(array.copy()) for array in arrays]
    return device_kernel(op, operands[0])(*operands, **attrs).data


@pytest.mark.parametrize("shape", [(1, 1), (6, 6), (3, 5), (5, 3)])
def test_lu_is_lapacks(shape):
    a = random(3, *shape, low=-1)
    a[1, :, 0] = 0
    assert_close(on_device(matrices.lu, a), matrices.lu.evaluate(a))


@pytest.mark.parametrize("transposed", [False, True])
def test_solving_with_lu_factors(transposed):
    a, b = random(3, 6, 6, low=-1), random(3, 6, 2)
    got = on_device(matrices.lu_solve, on_device(matrices.lu, a), b, transposed=transposed)
    assert_close(got, np.linalg.solve(a.mT if transposed else a, b))


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_a_triangular_system(lower, unit):
    a, b = random(3, 4, 4), random(3, 4, 2)
    triangle = np.tril(a) if lower else np.triu(a)
    want = np.linalg.solve(np.where(np.eye(4), 1, triangle) if unit else triangle, b)
    assert_close(on_device(matrices.triangular_solve, a, b, lower=lower, unit=unit), want)
