"""Sparse Jacobians and Hessians against dense ones, and their colourings."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from control import test_control_flow
from helpers import assert_close, build, engines, feed, modes, random, run

import staticad as sd
from staticad import func
from staticad.transforms.sparse import colouring, entries

N = 12
BAND = np.triu(np.tril(random(N, N), 1), -1)
INDEX = np.random.default_rng(0).integers(0, N, (20, 2))


@func.custom_vjp
def straight_through(x):
    return sd.round(x)


straight_through.defvjp(lambda x: (straight_through(x), None), lambda _, g: (g,))

# Each with the number of entries that its pattern should have.
FUNCTIONS = {
    "stencil": (lambda x: sd.roll(x, 1) * x - sd.sin(sd.roll(x, -2)), 3 * N),
    "overlapping_rolls": (lambda x: sd.roll(x[:2], 1) * sd.flip(x[:2], 0) + sd.concat([x[:1], x[:1]]), 3),
    "band_matrix": (lambda x: sd.tanh(BAND @ x**2), 3 * N - 2),
    "masked_matrix": (lambda x: (sd.tril(sd.ones([N, N], "float64") * x[0].detach()) * BAND) @ x, 2 * N - 1),
    "arrow": (lambda x: sd.concat([sd.sum(x * x)[None], x[1:] * x[0]]), 3 * N - 2),
    "gathered": (lambda x: sd.prod(x[INDEX], 1), len({(i, j) for i, row in enumerate(INDEX) for j in row})),
    "scattered": (lambda x: sd.scatter(x[:4] * 0, np.arange(N) % 3, x**2, overwrite=False), N),
    "strided": (lambda x: sd.autograd.grad(x[::3] ** 3, x), 4),
    "running": (lambda x: sd.cumprod(x.reshape([3, 4]), 1), 30),
    "rows": (lambda x: sd.nn.functional.softmax(x.reshape([4, 3]) @ random(3, 2)), 24),
    "solved": (lambda x: sd.linalg.solve(x[:8].reshape([2, 2, 2]) + 2 * np.eye(2), x[8:].reshape([2, 2, 1])), 24),
    "sorted": (lambda x: sd.sort(x.reshape([6, 2]), 1), 24),
    "fixed_choice": (lambda x: sd.where(np.arange(N) < 5, x**2, x[0]), N),
    "free_choice": (lambda x: sd.where(x[:4] > 0.7, sd.log(x[:4] - 0.7), x[4:8]), 8),
    "constant": (lambda x: sd.floor(x), 0),
    "assigned": (lambda x: sd.scatter(x * x, np.array([1, 2]), x[5:7]), N),
    "stepped": (lambda x: sd.scan(lambda c, _: (c * sd.roll(c, 1), None), x, length=3)[0], 4 * N),
    "mapped": (lambda x: func.vmap(lambda p: p[0] * p[1], chunk_size=4)(x.reshape([6, 2])), N),
    "converged": (lambda x: sd.static.nn.while_loop(lambda y: y.max() < 9, lambda y: y * x + 1, [x])[0], N),
    "branched": (lambda x: sd.static.nn.cond(x[0] > 0, lambda: x[1:] ** 2, lambda: x[:-1]), 2 * N - 2),
    "custom": (lambda x: func.checkpoint(straight_through)(x[::-1]), N),
}


@pytest.fixture(params=["slots", "colours"])
def method(request, monkeypatch):
    if request.param == "colours":
        monkeypatch.setattr(entries, "_MOST_SLOTS", 0)


@pytest.mark.sampled("name", "method")
@engines
@pytest.mark.usefixtures("method")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_sparse_equals_dense(name, engine):
    f, count = FUNCTIONS[name]

    def matrices(x):
        jacobian, hessian = sd.Jacobian(f, x), sd.Hessian(lambda x: sd.sum(sd.sin(f(x))), x)
        assert jacobian.sparsity().nnz == count
        return [jacobian.sparse(), jacobian[:], hessian.sparse(), hessian[:]]

    results = run(matrices, random(N), engine=engine)
    for sparse, dense in (results[:2], results[2:]):
        assert isinstance(sparse, scipy.sparse.csr_array)
        assert sparse.has_canonical_format
        assert_close(sparse.toarray(), dense)


@pytest.mark.parametrize("f", test_control_flow.FUNCTIONS, ids=lambda f: f.__name__)
def test_patterns_cover_control_flow(f):
    x = test_control_flow.X
    assert_close(func.hessian(f, sparse=True)(x).toarray(), func.hessian(f)(x))


@pytest.mark.parametrize("seed", range(30))
def test_a_colouring_lets_every_entry_be_read(seed):
    generator = np.random.default_rng(seed)
    dense = (generator.random((25, 25)) < 0.08) * generator.random((25, 25))
    dense[generator.integers(0, 25, seed % 3)], dense[:, generator.integers(0, 25, seed % 2)] = generator.random(25), 2
    for matrix, symmetric in ((dense[:17], False), (dense + dense.T, True)):
        pattern = scipy.sparse.csr_array(matrix)
        found = colouring.coloured(pattern.astype(bool), symmetric=symmetric)
        forward, backward = (np.arange(n)[:, None] == own for n, own in zip(found.counts, found[1:3], strict=True))
        assert_close(np.r_[(forward @ matrix.T).ravel(), (backward @ matrix).ravel()][found.sources], pattern.data)


def test_arrows_and_bands_take_few_colours():
    arrow = np.eye(200, dtype=bool)
    arrow[-1] = arrow[:, -1] = True
    band = scipy.sparse.csr_array(np.abs(np.subtract(*np.ogrid[:200, :200])) <= 1)
    counts = [
        colouring.coloured(pattern, symmetric=symmetric).counts
        for pattern in (scipy.sparse.csr_array(arrow), band)
        for symmetric in (False, True)
    ]
    assert list(map(sum, counts)) == [3, 2, 3, 3]


def test_a_dense_intermediate_costs_nothing():
    x = random(100_000)
    jacobian = func.jacobian(lambda x: sd.concat([sd.var(x)[None], x[:2] ** 2]), sparse=True)(x)
    assert jacobian.nnz == x.size + 2
    assert_close(jacobian[[0]].toarray()[0], 2 * (x - x.mean()) / (x.size - 1))


@modes
def test_the_values_can_be_differentiated_and_the_result_is_the_callers(prim):
    def f(x):
        hessian = sd.Hessian(lambda x: sd.sum(x[1:] ** 2 * x[:-1]), x).sparse()
        with pytest.raises(TypeError, match="values"):
            sd.sum(hessian)
        with pytest.raises(AttributeError, match="has no 'tolil'"):
            hessian.tolil()
        return [hessian, sd.autograd.grad(hessian.values, x)]

    program, outputs = build(f, random(4), prim=prim)
    executor = sd.Executor()
    executor.run(program, feed(np.zeros(4)), outputs)[0].eliminate_zeros()
    hessian, gradient = executor.run(program, feed(random(4)), outputs)
    assert (hessian.nnz, gradient.tolist()) == (9, [2, 6, 6, 4])


def test_func_gives_a_matrix_for_each_block_through_jit():
    def f(a, b):
        return {"y": a * b[:, None]}

    a, b = random(3, 2), random(3).astype("float32")
    blocks = func.jit(lambda a, b: func.jit(func.jacobian(f, (0, 1), sparse=True))(a, b))(a, b)["y"]
    assert_close(blocks[0].toarray(), np.diag(b.repeat(2)))
    assert_close(blocks[1].toarray(), scipy.sparse.block_diag(list(a[:, :, None])).toarray().astype("float32"))


def test_a_hessian_that_is_not_symmetric_is_not_taken_to_be(monkeypatch):
    monkeypatch.setattr(entries, "_MOST_SLOTS", 0)
    got = func.hessian(lambda x: x[0] ** 2 * x[1].detach() + 3 * x[0] * x[1], sparse=True)(np.ones(2))
    assert got.toarray().tolist() == [[2, 3], [3, 0]]


def test_what_cannot_be_done_is_refused(program):
    huge, unknown = sd.data("huge", [3_000_000], "float64"), sd.data("unknown", [None], "float64")
    with pytest.raises(MemoryError, match=r"72,000.0 GB.*\.sparse\(\)"):
        sd.Jacobian(sd.sin, huge)[:]
    with pytest.raises(MemoryError, match=r"\.sparse\(\)"):
        sd.Executor().run(program, {"unknown": np.zeros(3_000_000)}, [sd.Jacobian(sd.sin, unknown)[:]])
    with pytest.raises(ValueError, match=r"(?s)fixed sizes.*test_sparse.py"):
        sd.Jacobian(sd.sin, unknown).sparse()
    with pytest.raises(ValueError, match="is_batched"):
        sd.Jacobian(sd.sin, huge, is_batched=True).sparsity()
    with pytest.raises(TypeError, match="sparse matrix goes with operators"):
        sd.matmul(huge, scipy.sparse.eye_array(3))


@engines
def test_an_infinite_slope_spoils_no_entry_of_its_colour(engine):
    def f(x):
        return sd.Jacobian(lambda x: BAND @ sd.sqrt(x) + sd.roll(sd.sqrt(x) * (np.arange(N) > 0), -1), x).sparse()

    x = np.arange(N, dtype=float)
    assert_close(run(f, x, engine=engine).toarray()[:, 1:], (BAND + np.eye(N, k=1))[:, 1:] / (2 * np.sqrt(x[1:])))


def test_running_sums_cost_what_is_read_of_them():
    jacobian = func.jacobian(lambda x: sd.concat([sd.cumsum(x)[:3], sd.prod(x)[None]]), sparse=True)(np.ones(50_000))
    assert np.diff(jacobian.indptr).tolist() == [1, 2, 3, 50_000]
    assert (jacobian.data == 1).all()
    with pytest.raises(MemoryError, match=r"(?s)1,000,000,000,000 non-zeros.*not sparse"):
        func.jacobian(lambda x: x - sd.mean(x), sparse=True)(np.ones(1_000_000))
