"""Random ops: their laws, their keys, and their derivatives."""

import numpy as np
import pytest
import scipy.stats
from helpers import assert_close, build, engines, feed, random, run

import staticad as sd

F = sd.nn.functional


@pytest.mark.parametrize(("draw", "law"), [(sd.rand, "uniform"), (sd.randn, "norm")])
def test_draws_follow_their_law_and_are_independent(draw, law):
    sd.seed(1)
    program, draws = build(lambda: [draw([20_000], "float64"), draw([20_000], "float64")])
    samples = [sample for _ in range(2) for sample in sd.Executor().run(program, fetch_list=draws)]
    assert scipy.stats.kstest(np.concatenate(samples), law).pvalue > 0.01
    assert_close(np.corrcoef([*samples, np.roll(samples[0], 1)]), np.eye(5), 0.03)


def test_a_seed_gives_the_same_draws_on_every_engine_and_after_a_reset():
    def draws(engine):
        sd.seed(5)
        main, startup = sd.Program(), sd.Program()
        with sd.program_guard(main, startup):
            noise = sd.rand([sd.data("x", [None]).shape[0], 3])
        executor = sd.Executor(engine=engine)
        return [
            executor.run(p, {"x": np.ones(9999)}, noise if p is main else None) for p in (main, main, startup, main)
        ]

    first, second, _, again = native = draws("native")
    np.testing.assert_equal(native, draws("numpy"))
    np.testing.assert_equal(first, again)
    assert (first[0] != second[0]).mean() > 0.99


@engines
def test_dropout_and_its_gradient_share_one_mask_and_a_test_clone_has_none(engine):
    def dropped(x):
        y = F.dropout(x, 0.5)
        return [y, sd.autograd.grad(y, x)]

    x, executor = random(50, 4), sd.Executor(engine=engine)
    program, outputs = build(dropped, x, any_batch=True)
    y, slope = executor.run(program, feed(x), outputs)
    assert set(slope.ravel()) == {0, 2}
    assert_close(y, x * slope)
    assert_close(executor.run(program.clone(for_test=True), feed(x), outputs), [x, np.ones_like(x)])


def test_normal_is_differentiable_in_its_deviation():
    def sample(std):
        y = sd.normal(0.0, std)
        return [y, sd.autograd.grad(y, std) * std]

    assert_close(*run(sample, random(5)))
