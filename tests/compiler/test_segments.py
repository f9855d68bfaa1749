"""A gather, a product and a scatter as one kernel, in each layout."""

import numpy as np
import pytest
import scipy.sparse
from compiler.schedules import checked_schedule, kinds_in, steps_in
from helpers import dtypes, random

import staticad as sd
from staticad.compiler.kernels import Region
from staticad.scipy import sparse

# Some of its rows and columns are empty.
MATRIX = scipy.sparse.random_array((3000, 3000), density=1e-3, rng=np.random.default_rng(0), format="csr")


def with_values(values):
    return sparse.csr_array((values, MATRIX.indices, MATRIX.indptr), MATRIX.shape)


@dtypes
@pytest.mark.parametrize("columns", [(), (3,), (19,)], ids=str)
def test_both_ways(dtype, columns):
    values, x = random(MATRIX.nnz).astype(dtype), random(3000, *columns).astype(dtype)
    schedule = checked_schedule(lambda v, x: [with_values(v) @ x, x.T @ with_values(v)], values, x)
    assert kinds_in(schedule).count("sparse product") == 2


def test_in_a_batch_of_any_size_and_its_gradient():
    def f(values, x):
        y = sd.func.vmap(lambda v, x: with_values(v) @ (MATRIX.T @ sd.sin(x)))(values, x)
        return [y, *sd.autograd.grad(y**2, [values, x])]

    assert "sparse product" in kinds_in(checked_schedule(f, random(70, MATRIX.nnz), random(70, 3000), rows=[0, 1, 70]))


def test_a_carry_is_not_overwritten_while_it_is_read():
    def f(x):
        return list(sd.scan(lambda xs, _: ((MATRIX @ xs[0], xs[1] @ MATRIX), None), (x, x), length=6)[0])

    assert "sparse product" in kinds_in(checked_schedule(f, random(3000)))


def test_threads_share_out_the_rows_of_a_large_matrix():
    large = scipy.sparse.block_diag([MATRIX] * 30, "csr")
    [region] = steps_in(checked_schedule(lambda x: [large @ x + x], random(90_000)), Region)
    assert "sparse product" in kinds_in(region)
