"""The passes of a Python loop are lowered once, and still mean what they did. The `numpy` engine never rolls them."""

import inspect

import numpy as np
import pytest
import scipy.special
from helpers import assert_close, build, feed, random, run
from random_loops import WIDTH, random_loop

import staticad as sd
from staticad import func, prims
from staticad.ir import Graph
from staticad.transforms import rolling
from staticad.transforms.control import loop
from staticad.transforms.lower import lower
from staticad.transforms.rolling import costs

N = 20


@pytest.fixture
def eager(monkeypatch):
    """Rolls short loops too, so that tests can be short."""
    for name in ("FEWEST_NODES", "_FEWEST_NODES_OF_SCAN"):
        monkeypatch.setattr(costs, name, 16)
    monkeypatch.setattr(rolling, "FEWEST_NODES", 16)
    monkeypatch.setattr(rolling, "_DEEPEST_NETWORK", 0)


def lowered(outputs, **options):
    return list(Graph.of(lower([y._node for y in outputs], optimize=True, **options)).all_nodes())


def is_rolled(outputs):
    return len(lowered(outputs)) < len(lowered(outputs, roll=False))


def rolled_results(function, *arrays, may_stay=False, **options):
    """From the native engine, once they are seen to be rolled and to be those of the reference."""
    program, outputs = build(function, *arrays, **options)
    assert may_stay or is_rolled(outputs)
    got, want = (sd.Executor(engine=name).run(program, feed(*arrays), outputs) for name in ("native", "numpy"))
    for a, b in zip(got, want, strict=True):
        assert a.dtype == b.dtype
        assert_close(*(x.toarray() if hasattr(x, "nnz") else x for x in (a, b)))
    return got


def with_gradient(function):
    return lambda x: [y := function(x), sd.autograd.grad(sd.sum(sd.sin(y)), x)]


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(6, 40))])
def test_random_loops(seed, eager):
    passes = 18 + seed % 3
    # Of the many, a few have too few like passes in a row, or results that read only the first passes.
    x = random(passes + 5, WIDTH, seed=seed)
    rolled_results(with_gradient(random_loop(seed, passes)), x, may_stay=seed >= 6)


def shooting(w):
    states, controls = w[:, :2].T, w[:, 2:].T

    def slope(x, u):
        return sd.stack([x[1], u[0] - sd.sin(x[1])])

    gaps = []
    for k in range(w.shape[0] - 1):
        middle = states[:, k] + 0.05 * slope(states[:, k], controls[:, k])
        gaps.append(states[:, k + 1] - states[:, k] - 0.1 * slope(middle, controls[:, k]))
    return sd.concat(gaps)


def sparse_derivatives(w):
    return [func.jacobian(shooting, sparse=True)(w), func.hessian(lambda w: sd.sum(shooting(w) ** 2), sparse=True)(w)]


def verlet(u):
    before, now, cost = u[0], u[1], 0
    for row in u:
        before, now = now, 2 * now - before + 0.01 * (row - sd.sin(now))
        cost += sd.sum(now**2)
    return cost


def experiments(p):
    data = [(random(5, seed=k), 0.01 * k) for k in range(p.shape[0])]
    return sum(sd.sum((p[0, 0] * sd.exp(-p[0, 1] * times) - level) ** 2) for times, level in data)


def filled(u):
    x = sd.zeros([2, u.shape[0] + 1], "float64")
    for k in range(u.shape[0]):
        x[:, k + 1] = x[:, k] + 0.1 * sd.stack([x[1, k], u[k, 0] - x[0, k]])
    return x


def restarted(u):
    def settled(h):
        for _ in range(u.shape[0] // 4 + 6):
            h = sd.sin(h) * u[0]
        return h

    return sd.stack([settled(row) for row in u[:9]])


def leapfrog(u):
    q, p, force = u[0], u[1], func.grad(lambda q: -sd.sum(q**4))
    for _ in range(u.shape[0]):
        p = p + 0.01 * force(q)
        q = q + 0.01 * p
    return q


@pytest.mark.parametrize(
    "function",
    [sparse_derivatives, *map(with_gradient, [verlet, experiments, filled, restarted, leapfrog])],
    ids=["shooting", "verlet", "experiments", "filled", "restarted", "leapfrog"],
)
def test_ten_times_the_passes_lower_to_as_many_ops(function, eager):
    rolled_results(function, random(10, 3))
    few, many = (len(lowered(build(function, random(n, 3))[1])) for n in (10, 100))
    assert many <= 1.1 * few


def test_a_sparse_pattern_is_as_tight_as_that_of_the_dense_matrix(eager):
    x = random(N, 3)
    [matrix] = rolled_results(lambda w: [func.jacobian(shooting, sparse=True)(w)], x)
    assert matrix.nnz == np.count_nonzero(run(func.jacobian(shooting), x, engine="numpy"))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_dtypes_stay(dtype, eager):
    x = (10 * random(N, 2)).astype(dtype)
    [total] = rolled_results(lambda x: [sum(x[k] * k - x[N - 1 - k] for k in range(N))], x)
    assert_close(total, np.arange(N).astype(dtype) @ x - x.sum(0, dtype))


def test_values_of_single_passes_can_be_fetched_and_differentiated_by(eager):
    def function(x):
        states = [x]
        for _ in range(2 * N):
            states.append(sd.sin(states[-1]) * 1.1)
        return [states[3], states[N + 7], *sd.autograd.grad(sd.sum(states[-1]), [states[N], x])]

    rolled_results(function, random(3))


def test_a_derivative_in_each_pass_reaches_back_through_the_earlier_ones(eager):
    def function(x):
        h, slopes = x, []
        for _ in range(10):
            h = h * x + 0 * h
            slopes.append(sd.autograd.grad(h, x))
        return [sd.stack(slopes)]

    x, powers = random(2), np.arange(1, 11)[:, None]
    assert_close(run(function, x, engine="native")[0], (powers + 1) * x**powers)


def test_a_stable_spelling_reaches_across_passes(eager):
    def function(x):
        weight, total = sd.exp(x[0]), 0
        for k in range(1, N):
            total = total + sd.log(1 + weight)
            weight = sd.exp(x[k])
        return [total, sd.autograd.grad(total, x)]

    x = np.linspace(-900, 900, N)
    total, slope = rolled_results(function, x)
    assert_close(total, np.logaddexp(0, x[:-1]).sum())
    assert_close(slope[:-1], scipy.special.expit(x[:-1]))


def test_the_nan_of_a_pass_stays_out_of_what_does_not_read_it(eager):
    def function(x):
        roots = [sd.sqrt(x[k]) * x[k] for k in range(N)]
        return [sd.stack(roots), sd.autograd.grad(roots[4] + roots[N - 1], x)]

    x = np.where(np.arange(N) % 3 == 0, -1.0, 4.0)
    assert rolled_results(function, x)[1].tolist() == [3 if k in (4, N - 1) else 0 for k in range(N)]


def test_each_pass_keeps_its_own_random_draws(eager):
    def draws(engine):
        sd.seed(3)
        program, outputs = build(lambda x: [sd.stack([x + sd.rand([2], "float64") for _ in range(N)])], np.zeros(2))
        assert is_rolled(outputs)
        return sd.Executor(engine=engine).run(program, feed(np.zeros(2)), outputs)[0]

    drawn = draws("native")
    assert len(np.unique(drawn)) == 2 * N
    assert_close(drawn, draws("numpy"))


def test_python_functions_are_called_once_each_and_in_order(eager):
    seen = []

    def counted(h):
        seen.append(float(h))
        return h + 1

    def function(h):
        for _ in range(N):
            h = sd.static.py_func(counted, 2 * h - h, h)
        return h

    assert run(function, np.zeros(()), engine="native") == N
    assert seen == list(range(N))


def test_a_failed_check_names_the_line_in_the_loop(eager):
    line = inspect.currentframe().f_lineno + 1
    program, outputs = build(lambda x, at: [sum(x[at[k]] for k in range(N))], random(4), np.arange(N))
    assert is_rolled(outputs)
    with pytest.raises(IndexError, match=f'test_rolling.py", line {line}'):
        sd.Executor(engine="native").run(program, feed(random(4), np.arange(N)), outputs)


def test_like_loops_in_two_branches_stay_in_their_own(eager):
    def function(x):
        def branch(y):
            return lambda: sum(sd.sin(y * float(k + 2)) for k in range(N))

        return sd.static.nn.cond(x[0] > x[1], branch(x), branch(-2 * x))

    rolled_results(with_gradient(function), random(2))


def test_a_loop_in_a_custom_rule_can_still_be_transposed(eager):
    @func.custom_jvp
    def series(x):
        return x

    series.defjvp(lambda xs, dots: (xs[0], sum(dots[0] * sd.cos(xs[0] * float(k)) for k in range(N))))
    x = random(3)
    assert_close(run(func.grad(lambda x: sd.sum(series(x))), x), np.cos(np.outer(range(N), x)).sum(0))


def test_rows_of_an_array_of_unknown_length(eager):
    rolled_results(with_gradient(lambda x: sum(x[2 * k] * x[k] for k in range(N))), random(2 * N, 2), any_batch=True)


def steps(x, count):
    for _ in range(count):
        x = x + 0.1 * sd.sin(x) * x
    return x


@pytest.mark.parametrize(
    ("count", "shape", "any_batch", "has_loop"),
    [(300, (3,), False, True), (30, (3,), False, False), (1300, (10**5,), False, False), (1300, (3,), True, False)],
    ids=["long", "short", "large", "unknown rows"],
)
def test_only_long_chains_of_small_arrays_become_scans(count, shape, any_batch, has_loop):
    _, y = build(lambda x: steps(x, count), np.zeros(shape), any_batch=any_batch)
    assert any(node.op is loop for node in lowered([y])) == has_loop


def test_a_loop_that_skips_a_part_now_and_then_is_rolled(eager):
    def filtered(readings):
        state = readings[0]
        for k in range(len(readings)):
            state = 0.9 * sd.sin(state)
            if k % 7 != 3:
                state = state + 0.3 * sd.tanh(readings[k] - state)
        return state

    rolled_results(with_gradient(filtered), random(70, 2))
    short, long = (len(lowered([build(filtered, random(count, 2))[1]])) for count in (70, 210))
    assert short == long


def test_many_points_that_only_look_up_in_a_table_stay_in_tiles(eager):
    def tracked(places, speeds):
        for _ in range(N):
            places = places + speeds[sd.cast(places, "int64")]
        return places

    assert not any(node.op is loop for node in lowered([build(tracked, np.zeros(10**5), np.zeros(50))[1]]))


@pytest.mark.parametrize("any_batch", [False, True])
def test_a_loop_that_looks_up_in_a_large_table_is_rolled(any_batch, eager):
    def tracked(speeds):
        place = speeds[0]
        for _ in range(N):
            place = place + speeds[sd.cast(1000 * sd.abs(place), "int64") % 40_000]
        return place

    rolled_results(with_gradient(tracked), random(40_000), any_batch=any_batch)


def diffused(u, count, every=None):
    snapshots = []
    for k in range(count):
        u = u + 0
        u[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2]) * (1 + u[1:-1] ** 2)
        if every and k % every == 0:
            snapshots.append(u)
    return sd.stack([*snapshots, u])


@pytest.mark.parametrize(
    ("shape", "any_batch", "every", "has_loop"),
    [
        ((10**5,), False, None, True),
        ((50, 40), False, 1, True),
        ((9,), True, None, True),
        ((10**5,), False, 30, False),
        ((40, 10**4), False, None, False),
    ],
    ids=["large", "all snapshots", "unknown rows", "few snapshots", "independent columns"],
)
def test_the_steps_of_a_stencil_become_a_scan_at_any_size(shape, any_batch, every, has_loop):
    _, y = build(lambda u: diffused(u, 100, every), np.zeros(shape), any_batch=any_batch)
    assert any(node.op is loop for node in lowered([y])) == has_loop


@pytest.mark.parametrize("rows", [2, 11])
def test_a_stencil_on_an_unknown_number_of_rows(rows, eager):
    rolled_results(with_gradient(lambda u: diffused(u, N)), random(rows, 2), any_batch=True)


def test_large_operands_are_not_copied_into_stacks(eager):
    arrays = [np.zeros((100, 100)) for _ in range(N)]
    _, y = build(lambda x, *ws: sum(sd.tanh(w @ x) for w in ws), np.zeros(100), *arrays)
    assert not any(node.op is prims.concat for node in lowered([y]))


def test_a_deep_network_keeps_taylor_mode():
    def function(x):
        h = x
        for k in range(50):
            z = h @ random(2, 2, seed=k) + 0.1
            h = h + 0.1 * sd.tanh(z) * (1 + 0.5 * sd.sin(z) + 0.25 * sd.cos(z) - 0.1 * z)
        slope = sd.autograd.grad(h[:, 0], x)
        return sum(sd.autograd.grad(slope[:, i], x)[:, i] for i in range(2))

    notes = {}
    lowered([build(function, random(8, 2))[1]], notes=notes)
    assert all("Taylor mode" in note for note in notes.values())
    assert notes
