"""A batched derivative is each row's own, whether or not rows interact."""

import numpy as np
import pytest
from helpers import assert_close, build, engines, feed, random, run

import staticad as sd
from staticad import func
from staticad.static.nn import cond, while_loop

ad = sd.autograd
X = random(5, 2)
ORDER = np.array([3, 0, 4, 1, 2])


def with_jvp(value, slope):
    f = func.custom_jvp(value)
    f.defjvp(lambda primals, tangents: (f(*primals), slope(primals[0], tangents[0])))
    return f


def with_vjp(value, pull):
    f = func.custom_vjp(value)
    f.defvjp(lambda x: (f(x), x), lambda x, g: (pull(x, g),))
    return f


def scanned(step, x):
    return sd.scan(lambda c, _: (step(c), None), x, length=2)[0]


def in_python(function, x):
    return sd.static.py_func(function, x, x)


opaque_exp = with_jvp(lambda x: in_python(np.exp, x), lambda x, t: t * opaque_exp(x))

INTERACTING = {
    "centred": lambda x: sd.sin(x - x.mean(0)),
    "neighbours": lambda x: x * sd.sin(sd.concat([x[1:], x[:1] * x[-1:]]) + x),
    "running sum": lambda x: sd.cumsum(x, 0) ** 3,
    "attention": lambda x: sd.nn.functional.softmax(x @ x.T, 1) @ x,
    "regrouped": lambda x: (x.reshape([2, -1]).T + x) ** 3,
    "late in a loop": lambda x: sd.scan(lambda c, _: ((c[0] * c[1], c[0].sum(0) * x), None), (x, x), length=2)[0][0],
    "carried along the rows": lambda x: sd.scan(lambda c, row: (c * row, sd.sin(c + row)), x[0], x)[1],
    "one branch": lambda x: cond(x.sum() > 0, lambda: x**3 / x.sum(0), lambda: x),
    "checkpoint": func.checkpoint(lambda x: x**3 / x.sum(0)),
    "rule": with_jvp(sd.sin, lambda x, t: t * x + (t * x).sum(0)),
    "reverse rule": with_vjp(sd.sin, lambda x, g: g * x + (g * x).sum(0)),
}
PROVABLY_APART = {
    "merged with another axis": lambda x: sd.sin(x.T.reshape([-1, 1]) * np.ones(3)).sum(1).reshape([2, -1]).T * x,
    "detached mean": lambda x: sd.sin(x - x.mean(0).detach()),
    "scan": lambda x: scanned(lambda c: scanned(lambda d: sd.sin(d * x), c), x),
    "scan over columns": lambda x: sd.scan(lambda c, column: (c * column, sd.sin(c)), x[:, 0], x.T)[1].T,
    "scan over rows": lambda x: sd.scan(lambda c, row: (c + 1, sd.sin(c * row.sum() * row)), 1.0, x)[1],
    "common stop": lambda x: while_loop(lambda r: sd.abs(r * r - x).max() > 1e-9, lambda r: (r + x / r) / 2, [x])[0],
    "cond": lambda x: cond(x.sum() > 0, lambda: sd.sin(x), lambda: x),
    "checkpoint": func.checkpoint(sd.sin),
    "py_func under a rule": opaque_exp,
    "reverse rule": with_vjp(sd.sin, lambda x, g: g * sd.cos(x)),
}


def blocks_of(f, x):
    """From the whole Jacobian, which takes no notice of rows."""
    whole = run(lambda x: ad.Jacobian(f, x)[:], x, engine="numpy").reshape(len(x), -1, *x.shape)
    return np.einsum("bibj->bij", whole)


def explained(request, x, **options):
    program, y = build(request, x, **options)
    return sd.Executor().explain(program, [y]), sd.Executor().run(program, feed(x), [y])[0]


@engines
def test_a_centred_cube_has_its_closed_form(engine):
    f, centred, own = lambda x: (x - x.mean(0)) ** 3, X - X.mean(0), 1 - 1 / len(X)
    jacobian, laplacian = run(
        lambda x: [ad.Jacobian(f, x, is_batched=True)[:], ad.laplacian(f(x), x)], X, engine=engine, any_batch=True
    )
    assert_close(jacobian, 3 * own * centred[:, :, None] ** 2 * np.eye(2))
    assert_close(laplacian, 6 * own**2 * centred)


@pytest.mark.parametrize("name", INTERACTING)
def test_rows_that_interact(name):
    f = INTERACTING[name]
    text, got = explained(lambda x: ad.Jacobian(f, x, is_batched=True)[:], X)
    assert "rows may interact" in text
    assert_close(got, blocks_of(f, X))


@pytest.mark.parametrize("name", PROVABLY_APART)
def test_rows_that_are_proved_apart(name):
    f = PROVABLY_APART[name]
    program, outputs = build(
        lambda x: [ad.Jacobian(f, x, is_batched=True)[:], ad.laplacian(f(x), x)], X, any_batch=True
    )
    assert "rows may interact" not in sd.Executor().explain(program, outputs)
    assert_close(sd.Executor(engine="numpy").run(program, feed(X), outputs[:1])[0], blocks_of(f, X))


@pytest.mark.parametrize("options", [{"method": "forward"}, {"method": "reverse"}, {"chunk_size": 1}], ids=str)
def test_every_method(options):
    f = INTERACTING["centred"]
    want = blocks_of(f, X)
    assert_close(func.batched_jacobian(f, X, **options), want)
    assert_close(func.batched_gradient(lambda x: f(x).sum(1), X, **options), want.sum(1))


@pytest.mark.parametrize("name", ["attention", "late in a loop"])
def test_a_laplacian_of_rows_that_interact(name):
    f = INTERACTING[name]
    whole = run(func.hessian(f), X, engine="numpy")
    assert_close(run(lambda x: ad.laplacian(f(x), x), X), np.einsum("bibjbj->bi", whole))


def test_a_rule_whose_rows_interact_only_in_the_second_derivative():
    f = with_jvp(sd.sin, lambda x, t: t * x.sum(0))
    assert_close(run(lambda x: ad.laplacian(f(x), x), X), np.ones_like(X))


def test_blocks_can_be_differentiated():
    def total(w):
        return func.batched_jacobian(lambda x: (w * x - x.mean(0)) ** 2, X).sum()

    assert_close(func.grad(total)(2.0), np.sum(2 * X * (2 - 1 / 5) + 2 * (2 * X - X.mean(0))))


@pytest.mark.parametrize(("back", "sweeps"), [(np.argsort(ORDER), 1), (np.arange(5), 5)])
def test_a_run_takes_one_sweep_if_its_rows_turn_out_to_be_apart(back, sweeps):
    seen = []

    def counted(x):
        seen.append(x)
        return x

    # The loop calls it in every sweep.
    slope = with_jvp(lambda x: in_python(counted, x), lambda x, t: t)
    f = lambda x: sd.scan(lambda c, i: (c * slope(c + i), None), x[ORDER], np.zeros(1))[0][back]  # noqa: E731
    got = func.batched_jacobian(f, X)
    assert len(seen) == sweeps
    assert_close(got, 2 * X[:, :, None] * np.eye(2) * (sweeps == 1))


@pytest.mark.parametrize("count", [0, 1, 2, 33])
def test_any_number_of_rows(count):
    x = random(count, 2)
    got = run(lambda x: ad.Jacobian(lambda x: x * x.sum(0), x, is_batched=True)[:], x, any_batch=True)
    assert_close(got, (x + x.sum(0))[:, :, None] * np.eye(2))
