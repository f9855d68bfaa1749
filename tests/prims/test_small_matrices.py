"""Solves, factorizations and determinants that are spelled in elementwise primitives, and their shared factors."""

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg
from engines.test_native import calls_of
from helpers import assert_close, build, dtypes, random, run

import staticad as sd
from staticad import func, prims
from staticad.compiler.kernels import Map
from staticad.compiler.legalize import legalize
from staticad.ir import Graph
from staticad.transforms.lower import lower

ad, linalg = sd.autograd, sd.linalg


def awkward_stack(rows, columns, dtype):
    """Ordinary matrices, and ones that need pivots, have a zero column, are triangular or zero, or are not finite."""
    stack = random(11, rows, columns, low=-1).astype(dtype)
    stack[1], stack[2, :, 0], stack[3], stack[4] = np.eye(rows, columns)[::-1], 0, np.triu(stack[3]), 0
    stack[5, -1, 0], stack[6, 0, -1], stack[7, 0, 0] = np.nan, np.inf, -np.inf
    return stack


def assert_each_close(got, want):
    for one, other in zip(got, want, strict=True):
        assert_close(one, other, 1e-10 if got.dtype == np.float64 else 2e-3)


FUNCTIONS = {
    "solve": lambda a, b: linalg.solve(a, b),
    "solve from the right": lambda a, b: linalg.solve(a, b.transpose([0, 2, 1]), left=False),
    "upper": lambda a, b: linalg.triangular_solve(a, b),
    "unit lower": lambda a, b: linalg.triangular_solve(a, b[..., :1], upper=False, unitriangular=True),
    "cholesky": lambda a, b: linalg.cholesky(a + 3 * np.eye(a.shape[-1], dtype=a.dtype)),
    "qr": lambda a, b: sd.concat(linalg.qr(a[..., : max(a.shape[-1] - 1, 1)]), 1),
    "det": lambda a, b: linalg.det(a),
    "slogdet": lambda a, b: linalg.slogdet(a).transpose([1, 0]),
    "cofactors": lambda a, b: ad.grad(linalg.det(a[:5]), a),
}


@pytest.mark.sampled("name", "n", "dtype")
@dtypes
@pytest.mark.parametrize("n", [1, 2, 3, 4, 6, 8, 9])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_they_give_what_lapack_gives(name, n, dtype):
    arrays = awkward_stack(n, n, dtype), random(11, n, 2).astype(dtype)
    assert_each_close(*(run(FUNCTIONS[name], *arrays, engine=engine) for engine in ("native", "numpy")))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_batch_of_small_ones_is_all_loop_kernels(name):
    _, y = build(FUNCTIONS[name], random(1000, 4, 4), random(1000, 4, 2))
    assert all(isinstance(call.kernel, Map) for call in calls_of([y]))


def test_all_derivatives_of_a_solve_share_one_factorization():
    def derivatives(a, b):
        value = sd.sum(linalg.solve(a, b) ** 2) + linalg.slogdet(a)[1] + linalg.det(a * 1.0)
        slope = ad.grad(value, a)
        return [value, slope, ad.forward_grad(ad.grad(sd.sum(linalg.solve(a, b) ** 2), a), a)]

    _, outputs = build(derivatives, random(20, 20), random(20))
    nodes = Graph.of(lower([y._node for y in outputs], optimize=True)).nodes
    assert sum(node.op is prims.matrices.lu for node in nodes) == 1
    assert not any(node.op is prims.matrices.svd for node in nodes)


def test_a_loop_factorizes_a_fixed_matrix_before_its_steps():
    a, b = random(12, 12) + 12 * np.eye(12), random(12)

    def implicit_steps(a, b):
        return sd.scan(lambda y, _: (linalg.solve(a, y), None), b, None, length=9)[0]

    graph = Graph.of(lower([build(implicit_steps, a, b)[1]._node], optimize=True))
    assert [node in graph.nodes for node in graph.all_nodes() if node.op is prims.matrices.lu] == [True]
    assert_close(run(implicit_steps, a, b), np.linalg.matrix_power(np.linalg.inv(a), 9) @ b)


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e4), ("float64", 1e7)])
def test_the_volumes_of_tetrahedra_far_from_the_origin(dtype, offset):
    corners = np.concatenate([np.ones((40, 4, 1)), random(40, 4, 3, low=0) + offset], 2).astype(dtype)
    with mp.workdps(50):
        want = [float(mp.det(mp.matrix(a.tolist()))) for a in corners]
    np.testing.assert_allclose(func.jit(linalg.det)(corners), want, rtol=1e-6)


@pytest.mark.parametrize("n", [3, 4, 7, 12])
@pytest.mark.parametrize("lost", [0, 1, 2])
def test_the_gradient_of_a_determinant_at_any_rank(n, lost):
    rng = np.random.default_rng(n)
    a = (rng.integers(-3, 4, (n, n - lost)) @ rng.integers(-3, 4, (n - lost, n))).astype(float)
    shift = np.eye(n, k=1)  # Every pivot is zero, yet only one rank is lost.
    stack = np.stack([a, shift])
    minors = [
        [[(-1) ** (i + j) * scipy.linalg.det(np.delete(np.delete(x, i, 0), j, 1)) for j in range(n)] for i in range(n)]
        for x in stack
    ]
    got = func.jit(func.vmap(func.grad(linalg.det)))(stack)
    assert_close(got[0], np.array(minors[0]), scale=np.prod(np.sort(np.linalg.norm(a, axis=1))[1:]) * 1e-4)
    assert_close(got[1], np.array(minors[1]))


def test_the_gradient_through_a_large_cholesky_factor():
    root, y = random(260, 260, low=-1), random(260, 1)
    k = root @ root.T + 260 * np.eye(260)

    def likelihood(k):
        lower = linalg.cholesky((k + k.T) / 2)
        return sd.sum(linalg.triangular_solve(lower, y, upper=False) ** 2) + 2 * sd.sum(sd.log(sd.diagonal(lower)))

    weights = np.linalg.solve(k, y)
    assert_close(func.jit(func.grad(likelihood))(k), np.linalg.inv(k) - weights @ weights.T)


@pytest.mark.parametrize("equation", ["ik,jk->ij", "ki,kj->ij", "ik,jk->ji"])
def test_a_large_matrix_times_its_transpose_takes_less_than_a_full_product(equation):
    x = random(*((259, 40) if equation.startswith("i") else (40, 259)))
    _, y = build(lambda x: sd.einsum(equation, x, x), x)
    graph = legalize(Graph.of(lower([y._node], optimize=True)), for_gpu=False)
    assert sum(np.prod(node.shape) for node in graph.nodes if node.op is prims.dot) < 0.7 * 259**2
    assert_close(run(lambda x: sd.einsum(equation, x, x), x), np.einsum(equation, x, x))
