"""Sparse solvers: which method a pattern gets, how often it factorizes, and what a failure does."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import cachetools
import needs
import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
from compiler.schedules import checked_schedule, kinds_in
from helpers import assert_close, engines, random, run

import staticad as sd
from staticad import func
from staticad.prims.matrices import superlu
from staticad.prims.matrices.owners import Owned
from staticad.scipy import sparse
from staticad.scipy.sparse.linalg import LinearOperator, bicgstab, cg, gmres, spsolve


def chain(n, above=-1.0):
    return scipy.sparse.diags_array([-1.0, 2, above], offsets=[-1, 0, 1], shape=(n, n), format="csr")


GRID, B = scipy.sparse.kronsum(chain(12, -0.5), chain(12), "csr"), random(144)
ORDER = np.random.default_rng(0).permutation(144)
SMALL, SIDE = chain(9), random(9)
iterative = pytest.mark.parametrize("solver", [cg, gmres, bicgstab], ids=lambda solver: solver.__name__)


@pytest.fixture
def factorizations(monkeypatch):
    made, factorize = [], superlu._factorized
    superlu._kept.clear()
    monkeypatch.setattr(superlu, "_factorized", lambda *arguments: made.append(1) or factorize(*arguments))
    return made


@pytest.fixture
def plain_engine(monkeypatch):
    """It spares the time to compile loops."""
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")


def shifted(matrix, shift):
    return matrix + shift * sparse.eye_array(matrix.shape[0])


def assert_slopes_of_a_solve(matrix, **options):
    def f(shift, b):
        x = spsolve(shifted(matrix, shift), b)
        return [x, sd.autograd.forward_grad(x, shift), sd.autograd.grad(x, b)]

    inverse = np.linalg.inv(shifted(matrix, 0.5).toarray())
    assert_close(run(f, np.array(0.5), B, **options), [inverse @ B, -inverse @ inverse @ B, inverse.sum(0)])


@engines
def test_superlu_on_each_engine(engine):
    assert_slopes_of_a_solve(GRID, engine=engine, any_batch=True)


@pytest.mark.exhaustive
def test_superlu_beside_a_gpu(simulated):
    assert_slopes_of_a_solve(GRID, engine="cuda")


@pytest.mark.parametrize("matrix", [GRID[ORDER], GRID - scipy.sparse.eye_array(144) * 4.49], ids=["rows", "values"])
def test_pivots_off_the_diagonal(matrix):
    assert_slopes_of_a_solve(matrix, engine="numpy")


@pytest.mark.parametrize("matrix", [chain(144), chain(144)[ORDER][:, ORDER], GRID[:40, :40]])
def test_a_narrow_band_or_a_small_matrix_never_calls_python(matrix):
    schedule = checked_schedule(lambda s, b: [spsolve(shifted(matrix, s), b)], np.array(0.5), B[: matrix.shape[0]])
    assert not [kind for kind in kinds_in(schedule) if "NumPy" in kind]


def test_all_derivatives_and_further_solves_share_the_factors(factorizations):
    def f(shift):
        matrix = shifted(GRID, shift)
        return spsolve(matrix.T.tocsr(), sparse.linalg.splu(matrix).solve(B)) @ B

    inverse = np.linalg.inv(shifted(GRID, 0.5).toarray())
    x, slope, bend = inverse @ B, inverse @ inverse @ B, inverse @ inverse @ inverse @ B
    assert_close(func.hessian(f)(0.5), 2 * slope @ slope + 4 * x @ bend)
    assert len(factorizations) == 1


def test_each_step_of_a_loop_factorizes_its_jacobian_once(factorizations):
    def step(y, _):
        matrix = sparse.eye_array(144) - 0.1 * func.jacobian(lambda y: -(GRID @ y) - y**3, sparse=True)(y)
        return spsolve(matrix.T, spsolve(matrix, y)), None

    total = func.jit(lambda scale: sd.scan(step, scale * B, length=3)[0].sum())
    slope = func.grad(total)(1.0)
    assert len(factorizations) == 3
    assert slope == pytest.approx((total(1 + 1e-5) - total(1 - 1e-5)) / 2e-5, rel=1e-7)


@pytest.mark.parametrize("matrix", [GRID, chain(144), SMALL[:4, :4]], ids=["superlu", "band", "dense"])
def test_a_singular_matrix_spoils_only_its_own_row(matrix):
    b = B[: matrix.shape[0]]
    values, slopes = func.vmap(func.value_and_grad(lambda s: spsolve(s * matrix, b).sum()))(np.array([0, 1, np.nan]))
    want = scipy.sparse.linalg.spsolve(matrix, b).sum()
    np.testing.assert_allclose([values, slopes], [[np.nan, want, np.nan], [np.nan, -want, np.nan]], rtol=1e-10)


def floating(side, dimensions):
    """The stiffness of a grid of springs that nothing holds in place."""
    steps = scipy.sparse.diags_array([1.0, -1], offsets=[0, 1], shape=(side - 1, side))
    line = steps.T @ scipy.sparse.diags_array(np.exp(random(side - 1))) @ steps
    return scipy.sparse.csr_array(line if dimensions == 1 else scipy.sparse.kronsum(line, line))


@pytest.mark.parametrize(
    "matrix", [floating(12, 2), floating(144, 1), floating(7, 2)], ids=["superlu", "band", "dense"]
)
def test_a_matrix_that_is_regular_only_by_rounding_gives_nan_derivatives(matrix):
    n = matrix.shape[0]
    balanced, anchor = B[:n] - B[:n].mean(), scipy.sparse.csr_array(([1.0], ([0], [0])), (n, n))

    def last(scale, hold):
        return spsolve(scale * matrix + hold * anchor, balanced)[-1]

    holds = np.array([0, 1e-6, 1e30])  # Even a weak spring holds it, and so does a penalty.
    values, slopes = func.vmap(func.value_and_grad(last), (None, 0))(1.1, holds)
    want = -scipy.sparse.linalg.spsolve(matrix + anchor, balanced)[-1] / 1.1**2
    np.testing.assert_allclose(slopes, [np.nan, want, want], rtol=1e-5)
    assert np.isfinite(values).all()


def test_a_rule_that_solves_a_sparse_system_can_be_transposed():
    solved = func.custom_jvp(lambda b: spsolve(GRID, b))
    solved.defjvps(lambda tangent, x, b: spsolve(GRID, tangent))
    assert_close(func.grad(lambda b: solved(b).sum())(B), np.linalg.inv(GRID.toarray()).sum(0))


def test_a_pattern_that_is_singular_gives_nan():
    matrix = scipy.sparse.vstack([GRID[1:], scipy.sparse.csr_array((1, 144))])
    assert np.isnan(func.jit(lambda b: spsolve(matrix, b))(B)).all()


def test_threads_share_a_cache_that_stays_bounded(monkeypatch):
    monkeypatch.setattr(superlu, "_kept", cachetools.LRUCache(200_000, superlu._kept.getsizeof))
    solve, scales = func.jit(lambda s: s * spsolve(s * GRID, B)), [1.0 + i % 5 for i in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(solve, scales)), [scipy.sparse.linalg.spsolve(GRID, B)] * 40)
    assert 0 < len(superlu._kept) < 4


@pytest.mark.exhaustive
@pytest.mark.own_process
@needs.fork
def test_a_fork_and_the_exit_are_clean_after_a_solve_on_another_thread():
    solve = func.jit(lambda s: s * spsolve(s * GRID, B))
    with ThreadPoolExecutor(1) as pool:
        want = pool.submit(solve, 1.0).result()
        if (child := os.fork()) == 0:
            os._exit(not np.allclose(solve(1.0), want))
        assert os.waitpid(child, 0)[1] == 0
        assert_close(pool.submit(solve, 2.0).result(), want)


def test_factors_end_on_the_thread_that_made_them():
    ended = SimpleQueue()

    class Factors:
        def __init__(self):
            self.maker = threading.get_ident()

        def __del__(self):
            ended.put(self.maker == threading.get_ident())

    held = [Owned(Factors)]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(held.clear).result()
        pool.submit(lambda: held.append(Owned(Factors))).result()
        with pytest.raises(ZeroDivisionError):
            pool.submit(Owned, lambda: 1 / 0).result()
    held[:] = [Owned(int)]
    assert [ended.get(timeout=10) for _ in range(2)] == [True, True]


@iterative
@pytest.mark.sampled("solver")
@pytest.mark.usefixtures("plain_engine")
@pytest.mark.parametrize("kind", [SMALL.toarray(), SMALL, scipy.sparse.linalg.aslinearoperator(SMALL)], ids=type)
def test_a_derivative_heeds_neither_atol_nor_the_start(solver, kind):
    exact = scipy.sparse.linalg.spsolve(SMALL, SIDE)

    def f(b, seed):
        x, pull = func.vjp(lambda b: solver(kind, b, x0=exact, rtol=0, atol=1e-10)[0], b)
        return x, pull(seed * SIDE)[0]

    both = func.jit(f)
    for scale in (0.0, 1e-200, 1.0, 1e200):
        np.testing.assert_allclose(both(SIDE, scale), [exact, scale * exact], rtol=1e-8)
    np.testing.assert_allclose(both(0 * SIDE, 1.0), [0 * exact, exact], rtol=1e-4)


@iterative
@pytest.mark.usefixtures("plain_engine")
def test_a_failure_is_reported_and_spoils_only_its_own_derivatives(solver):
    def f(shift):
        options = {"restart": 1} if solver is gmres else {}
        x, info = solver(shifted(SMALL, shift), SIDE, rtol=1e-9, maxiter=2, **options)
        return x.sum(), info

    (values, info), slopes = func.vmap(func.value_and_grad(f, has_aux=True))(np.array([0, 1e6, np.nan]))
    assert info.tolist() == [2, 0, 2]
    assert np.isfinite(values[0])
    np.testing.assert_allclose(slopes, [np.nan, -SIDE.sum() / 1e12, np.nan], rtol=1e-5)


def test_a_derivative_whose_own_solve_fails_is_nan():
    exact = scipy.sparse.linalg.spsolve(SMALL, SIDE)
    slope, info = func.jacrev(lambda b: cg(SMALL, b, exact, maxiter=2), has_aux=True)(SIDE)
    assert info == 0
    assert np.isnan(slope).all()


@pytest.mark.usefixtures("plain_engine")
@pytest.mark.parametrize("solver", [gmres, bicgstab], ids=lambda solver: solver.__name__)
def test_factors_of_a_nearby_matrix_precondition_the_adjoint_too(solver):
    def f(shift, **options):
        inverse = LinearOperator(GRID.shape, sparse.linalg.splu(GRID).solve)
        return solver(shifted(GRID, shift), B, rtol=1e-12, M=inverse, **options)[0] @ B[ORDER]

    options = {"restart": 6, "maxiter": 1} if solver is gmres else {"maxiter": 4}
    matrix = shifted(GRID, 1e-4).toarray()
    want = -B[ORDER] @ np.linalg.solve(matrix, np.linalg.solve(matrix, B))
    assert func.grad(f)(1e-4, **options) == pytest.approx(want, rel=1e-9)


@iterative
def test_an_operator_serves_plain_values_and_a_program(solver):
    class Doubling(LinearOperator):
        def _matvec(self, x):
            return 2 * x

    operator = Doubling(float, (9, 9)) + LinearOperator((9, 9), SMALL.dot)
    want = np.linalg.solve(shifted(SMALL, 2).toarray(), SIDE)
    assert_close(solver(operator, SIDE, rtol=1e-14)[0], want)
    got = run(
        lambda b: [x := solver(operator.T, b, rtol=1e-14)[0], sd.autograd.grad(x @ SIDE, b)], SIDE, engine="numpy"
    )
    assert_close(got, [want, want])
