"""Programs: their listings, the prim passes, symbolic sizes, and errors while building."""

import re

import numpy as np
import pytest
from helpers import assert_close, build, engines, feed, random, run

import staticad as sd

ad, F = sd.autograd, sd.nn.functional


def types(program):
    return [op.type for op in program.global_block().ops]


def test_the_listing_shows_types_operands_and_lines(program):
    x = sd.data("x", [None, 3])
    y = F.softmax(x * 2, axis=0)
    assert types(program) == ["multiply", "softmax"]
    assert program.global_block().ops[1].output_arg_names == [y.name]
    assert program.global_block().var(y.name) is y
    lines = str(program).splitlines()
    assert lines[0] == "input x: float32[x.shape[0], 3]"
    assert re.fullmatch(r"\S+: float32\[x.shape\[0\], 3\] = softmax\(\S+, axis=0\)  # test_programs.py:\d+", lines[2])


@engines
def test_variables_stay_valid_across_the_prim_passes(engine, program):
    x, value = sd.data("x", [None], "float64"), random(5)
    first = ad.grad(F.silu(x[::-1]), x)
    sigmoid = 1 / (1 + np.exp(-value))
    want = sigmoid * (1 + value * (1 - sigmoid))
    for rewrite, is_primitive in [(ad.orig2prim, True), (ad.prim2orig, False), (ad.orig2prim, True)]:
        rewrite()
        assert {name.endswith("_p") for name in types(program)} == {is_primitive}
        assert_close(sd.Executor(engine=engine).run(program, {"x": value}, first)[0], want)
    later = ad.grad(first, x) * first
    assert "vjp" in types(program)
    got = sd.Executor(engine=engine).run(program, {"x": value}, later)[0]
    assert_close(got, sigmoid * (1 - sigmoid) * (2 + value * (1 - 2 * sigmoid)) * want)


def test_a_blacklist_keeps_its_ops(program):
    x = sd.data("x", [3], "float64")
    y = ad.grad(sd.exp(F.softmax(x[::-1])[0]), x)
    before = sd.Executor().run(program, {"x": random(3)}, y)
    ad.orig2prim(program.global_block(), blacklist={"softmax", "getitem"})
    assert {name for name in types(program) if not name.endswith("_p")} == {"softmax", "getitem"}
    ad.prim2orig(blacklist={"exp_p"})
    assert {name for name in types(program) if name.endswith("_p")} == {"exp_p"}
    assert_close(sd.Executor().run(program, {"x": random(3)}, y), before)


def test_derived_ops_keep_the_line_of_the_op_they_came_from(program):
    x = sd.data("x", [None])
    y = sd.sin(x)
    ad.grad(y, x)
    [line] = re.findall(r"sin\(x\)  # (.*)", str(program))
    ad.orig2prim()
    assert f"cos_p(x)  # {line}" in str(program)


@engines
@pytest.mark.parametrize(
    "function",
    [
        lambda np, x: x[1:] - x[:-1],
        lambda np, x: x[2:5] + x[2:5],
        lambda np, x: x[-3::-2],
        lambda np, x: x[: x.shape[0] // 2],
        lambda np, x: np.concat([x, x[::3]]).reshape([-1]),
        lambda np, x: np.roll(x, 4, 0),
        lambda np, x: x[:, None, 0] * x[None, :, 1],
        lambda np, x: x @ x.T @ x,
        lambda np, x: x.reshape([x.shape[0] * 2]) * (x.shape[0] % 3),
        lambda np, x: x * (1.5 / (x.shape[0] + 1)) + np.arange(x.shape[0], dtype="float64")[:, None],
    ],
)
def test_one_program_serves_every_batch_size(function, engine):
    program, y = build(lambda x: function(sd, x), random(1, 2), any_batch=True)
    for rows in (7, 0, 1, 2, 130):
        x = random(rows, 2)
        assert_close(sd.Executor(engine=engine).run(program, feed(x), y)[0], function(np, x))


def test_repeated_slices_keep_an_unknown_length_simple(program):
    y = sd.data("x", [None])
    for _ in range(30):
        y = y[1:] - y[:-1]
    assert "float32[max(x.shape[0] - 30, 0)]" in str(program).splitlines()[-1]


def test_an_unknown_size_is_exact_inside_a_function():
    assert run(lambda x: x * sd.sqrt(x.shape[0]) + np.mean(x), np.ones(3), any_batch=True)[0] == np.sqrt(3) + 1


def test_a_single_row_of_an_unknown_batch_broadcasts():
    x = random(4, 2)
    assert_close(run(lambda x: x - x[:1] * x[-1:], x, any_batch=True), x - x[:1] * x[-1:])


def test_an_unknown_size_reads_as_minus_one_but_is_never_used_as_it(program):
    x = sd.data("x", [None, 3])
    assert x.shape == [-1, 3] and x.shape == (-1, 3) and str(x.shape) == "[-1, 3]"
    assert sd.reshape(sd.data("y", [-1, 3, 4]), [0, -1]).shape == [-1, 12]
    for misuse in (int, float, range, lambda n: n > 0):
        with pytest.raises(TypeError, match=r"x.shape\[0\] is known only when"):
            misuse(x.shape[0])


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda a, b: a + b, ValueError, r"add: .*\[2, 3\] and \[4, 5\]"),
        (lambda a, b: a @ b, ValueError, r"matmul: .*\[2, 3\] and \[4, 5\]"),
        (lambda a, b: sd.concat([a, b]), ValueError, r"\[2, 3\] and \[4, 5\]"),
        (lambda a, b: sd.stack([a, b]), ValueError, r"\[2, 3\] and \[4, 5\]"),
        (lambda a, b: sd.einsum("ij,jk", a, b), ValueError, r"\[2, 3\] and \[4, 5\]"),
        (lambda a, b: a.reshape([4, -1]), ValueError, r"\[2, 3\] into \[4, -1\]"),
        (lambda a, b: a.expand([5, 3]), ValueError, r"\[2, 3\] to \[5, 3\]"),
        (lambda a, b: a.sum(axis=2), ValueError, "axis 2 is out of bounds"),
        (lambda a, b: sd.split(a, 2, 1), AssertionError, r"cannot split axis 1 of shape \[2, 3\]"),
        (lambda a, b: a[2], IndexError, "index 2 is out of range"),
        (lambda a, b: a[0, 0, 0], IndexError, "too many indices"),
        (lambda a, b: a[0.5], TypeError, "must be an integer"),
        (lambda a, b: a[a > 0], TypeError, "use where"),
        (lambda a, b: a.astype("float16"), TypeError, "float16 is not supported"),
        (lambda a, b: a.astype("float16"), TypeError, "float16 is not supported"),
        (lambda a, b: a + "1", TypeError, "got str"),
        (lambda a, b: sd.where(a, a, a), TypeError, "must be bool"),
        (lambda a, b: a if a.sum() > 0 else b, TypeError, "use it; choose between values with where"),
        (lambda a, b: sd.data("a", [1]), ValueError, "called 'a' already"),
        (lambda a, b: ad.grad(a, a.astype("int64")), TypeError, "cast it to a float"),
        (lambda a, b: ad.grad(a, np.ones(2)), TypeError, "expected Variables"),
        (lambda a, b: sd.static.gradients(a, a, b), ValueError, r"\[2, 3\], got \[4, 5\]"),
        (lambda a, b: ad.vjp(sd.sin, a, [a, a]), RuntimeError, "expected 1 seeds"),
        (lambda a, b: ad.Hessian(sd.sin, a), RuntimeError, "must give one number"),
        (lambda a, b: ad.Jacobian(lambda a: b, a, is_batched=True), ValueError, r"\[2, 3\] and \[4, 5\]"),
        (lambda a, b: ad.Jacobian(sd.sin, a)[6], IndexError, "out of range"),
    ],
)
def test_a_mistake_is_reported_at_its_line(mistake, kind, words, program):
    a, b = sd.data("a", [2, 3]), sd.data("b", [4, 5])
    with pytest.raises(kind, match=words) as caught:
        mistake(a, b)
    assert f'test_programs.py", line {mistake.__code__.co_firstlineno}' in str(caught.value)
    assert_close(sd.Executor().run(program, {"a": np.ones((2, 3))}, a * 2)[0], np.full((2, 3), 2))


def test_a_variable_of_another_program_is_refused(program):
    other, foreign = build(sd.sin, random(2))
    own = sd.data("own", [2], "float64")
    for misuse in (lambda: own + foreign, lambda: ad.grad(own, foreign), lambda: sd.Executor().run(other, {}, own)):
        with pytest.raises(ValueError, match="another Program"):
            misuse()


def test_outside_a_guard_an_op_joins_the_program_of_its_variables():
    program, y = build(sd.sin, random(2))
    assert_close(sd.Executor().run(program, feed(random(2)), y * 2)[0], 2 * np.sin(random(2)))
    assert sd.in_dynamic_mode()


def test_a_constant_is_a_copy(program):
    array = np.ones(5000)
    y = sd.to_tensor(array) + array
    array[:] = 9
    assert (sd.Executor().run(program, fetch_list=y)[0] == 2).all()
