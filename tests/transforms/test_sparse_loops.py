"""Sparsity patterns through loops, which have to be exact."""

import numpy as np
import pytest
from helpers import assert_close, build, random, run

import staticad as sd
from staticad import func
from staticad.static.nn import cond, while_loop


def pattern_of(f, count):
    return build(lambda x: sd.Jacobian(f, x).sparsity(), np.zeros(count))[1]


def random_scan(seed):
    """A linear function with positive weights, so that nothing cancels, of a `scan` and an input; and that's size."""
    generator = np.random.default_rng(seed)
    count, steps, reverse = int(generator.integers(1, 7)), int(generator.choice([1, 2, 5, 13, 45])), seed % 2 == 1
    onward = generator.random((count, count)) < generator.choice([0.1, 0.3])
    onward |= [np.eye(count, dtype=bool), np.eye(count, dtype=bool)[generator.permutation(count)], False][seed % 3]
    weights = [onward, *(generator.random(shape) < 0.3 for shape in [(count, 2), (count, 3), (2, count), (2, 2)])]
    a, b, c, p, q = (w / (1 + w.sum(1, keepdims=True)) for w in weights)
    picks, is_indexed = generator.integers(0, count, steps), seed % 5 < 2

    def f(scan, x):
        def step(carry, given):
            own, pick = given
            following = a @ carry + b @ own + c @ x[:3]
            if is_indexed:
                following = sd.where(sd.arange(count) == pick, carry[count - 1 - pick] + x[pick], following)
            return following, p @ carry + q @ own

        last, stack = scan(step, x[3 : 3 + count], (x[3 + count :].reshape([steps, 2]), picks), reverse=reverse)
        return sd.concat([last, stack.reshape([-1])])

    return f, 3 + count + 2 * steps


def check_random_scan(seed):
    f, count = random_scan(seed)
    dense = run(lambda x: sd.Jacobian(lambda x: f(sd.scan, x), x)[:], np.ones(count), engine="numpy")
    assert np.array_equal(pattern_of(lambda x: f(sd.scan, x), count).toarray(), dense != 0)


@pytest.mark.parametrize("seed", range(30))
def test_the_pattern_of_a_scan_is_exact(seed):
    check_random_scan(seed)


def test_long_scans_cost_what_is_read_of_them():
    def neighbours(x):
        (_, total), products = sd.scan(lambda c, own: ((own, c[1] + own), c[0] * own), (x[0], 0.0), x[1:])
        return sd.concat([products, total[None]])

    def running(x):
        return sd.scan(lambda total, own: (total + own, total), 0.0, x)[1][:: len(x) // 2]

    def indexed(x):
        return sd.scan(lambda _, i: (None, x[i] * x[i + 1]), None, np.arange(len(x) - 1))[1]

    n = 20_000
    assert [pattern_of(f, n).nnz for f in (neighbours, running, indexed)] == [3 * (n - 1), n // 2, 2 * (n - 1)]


def test_a_band_grows_by_one_at_each_of_many_steps():
    pattern = pattern_of(lambda x: sd.scan(lambda c, _: (c * sd.roll(c, 1), None), x, length=300)[0], 400)
    assert np.array_equal(pattern.toarray(), np.subtract(*np.ogrid[:400, :400]) % 400 <= 300)


def test_a_while_loop_reaches_all_that_some_number_of_steps_does():
    def f(x):
        return while_loop(lambda c: c[0] < 1, lambda c: sd.concat([c[:1], c[:-1]]) * 2, [x])[0]

    assert np.array_equal(pattern_of(f, 300).toarray(), np.tri(300))


def test_the_hessian_of_a_sum_over_steps_is_banded():
    def energy(x):
        return sd.scan(lambda c, own: ((own, c[1] + (own * c[0]) ** 2), None), (x[0], 0.0), x[1:])[0][1]

    x = random(300)
    hessian = func.hessian(energy, sparse=True)(x)
    assert hessian.nnz == 3 * 300 - 2
    assert_close(hessian.diagonal(1), 4 * x[1:] * x[:-1])


def test_a_carried_counter_and_a_table_count_exactly():
    def f(x):
        def step(carry, _):
            i, table = carry
            return (i + 2, sd.scatter(table, i[None], (x[i] * table[i - 1])[None])), None

        return sd.scan(step, (1, x), length=20)[0][1]

    want = np.eye(40) + np.diag(np.arange(39) % 2 == 0, -1)
    assert np.array_equal(pattern_of(f, 40).toarray(), want)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("is_steered", [False, True], ids=["known", "steered by data"])
def test_the_position_in_a_ring_buffer_counts_exactly_unless_data_move_it(reverse, is_steered):
    def f(x):
        def step(carry, given):
            (ring, head, tail, is_odd), (own, stride) = carry, given
            y = own + sd.where(is_odd, ring[head], ring[tail])
            ring[head] = y
            stride = stride + (own > 0.5) if is_steered else stride
            return (ring, (head + stride) % 7, head, ~is_odd), y

        return sd.scan(step, (np.zeros(7), 0, 3, np.False_), (x, 1 + np.arange(30) % 3), reverse=reverse)[1]

    dense, matrix = func.jacobian(f)(random(30)), func.jacobian(f, sparse=True)(random(30))
    assert_close(matrix.toarray(), dense)
    assert (matrix.nnz == np.count_nonzero(dense)) != is_steered


PLACES = {
    "in_a_loop": lambda g, x: sd.scan(lambda c, _: (g(c), None), x, length=1)[0],
    "in_a_branch": lambda g, x: cond(x[1] > 0, lambda: g(x), lambda: x),
    "beside_a_loop": lambda g, x: g(x) - x + sd.scan(lambda c, _: (-c, None), x, length=2)[0],
    "by_a_stack": lambda g, x: sd.scan(lambda c, i: (sd.where(i == 0, g(c), c), None), x, np.arange(2))[0],
}


@pytest.mark.parametrize("factor", [0.0, np.arange(12) > 0], ids=["zero", "mask"])
@pytest.mark.parametrize("place", PLACES)
def test_a_constant_zero_keeps_an_infinite_slope_out_of_other_entries(place, factor):
    def f(x):
        return PLACES[place](lambda x: sd.roll(sd.sqrt(x) * factor, -1) + x, x)

    got = run(lambda x: sd.Jacobian(f, x).sparse(), np.arange(12.0), engine="numpy")
    assert_close(got.toarray()[:, 1:], (np.eye(12) + np.diag(np.any(factor) / (2 * np.arange(1, 12) ** 0.5), 1))[:, 1:])


@pytest.mark.parametrize("reverse", [False, True])
def test_a_table_holds_what_was_written_last(reverse):
    places = np.random.default_rng(0).integers(0, 30, (25, 3, 1))

    def f(x):
        def step(table, at):
            table = sd.scatter(table, at[0], x[at[1]] ** 2)
            return table + sd.scatter(sd.zeros_like(table), at[2], x[at[0]], overwrite=False), None

        return sd.scan(step, x, places, reverse=reverse)[0]

    dense = run(lambda x: sd.Jacobian(f, x)[:], random(30), engine="numpy")
    assert np.array_equal(pattern_of(f, 30).toarray(), dense != 0)


def test_the_hessian_of_a_long_loop_over_indices_is_banded():
    def energy(x):
        return sd.scan(lambda total, i: (total + (x[i] * x[i + 1]) ** 2, None), 0.0, np.arange(len(x) - 1))[0]

    assert pattern_of(func.grad(energy), 20_000).nnz == 3 * 20_000 - 2
