"""What Paddle's scripts take for granted: tensors as shapes, small names, derivatives on plain arrays, and Print."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import assert_close, engines, random

import staticad as sd
from staticad import func, unbuilt
from staticad.incubate.autograd import primapi

ad, static = sd.autograd, sd.static
X = random(3)


@pytest.mark.parametrize(
    ("make", "want"),
    [
        (lambda x, n: sd.reshape(x, [n, 3, 2]), lambda x, n: x.reshape(n, 3, 2)),
        (lambda x, n: x.reshape(sd.concat([sd.shape(x)[:1] * 2, sd.to_tensor([3])])), lambda x, n: x.reshape(2 * n, 3)),
        (lambda x, n: sd.ones(sd.shape(x)[::-1].astype("int32"), "float64"), lambda x, n: np.ones((6, n))),
        (lambda x, n: sd.arange(sd.prod(sd.shape(x)) - n), lambda x, n: np.arange(5 * n)),
        (lambda x, n: sd.arange(sd.numel(x) // 4 + n % 2), lambda x, n: np.arange(6 * n // 4 + n % 2)),
        (lambda x, n: x[: sd.minimum(n, sd.to_tensor(2))], lambda x, n: x[:2]),
        (lambda x, n: sd.unflatten(x.flatten(), 0, [n, sd.to_tensor([6])]), lambda x, n: x),
        (lambda x, n: sd.repeat_interleave(x[0], n), lambda x, n: x[0].repeat(n)),
    ],
)
def test_a_tensor_that_is_made_of_shapes_is_a_shape(make, want, program):
    x = sd.data("x", [None, 6], "float64")
    y = make(x, sd.shape(x)[0])
    for n in (1, 5):
        assert_close(sd.Executor(engine="numpy").run(program, {"x": random(n, 6)}, [y])[0], want(random(n, 6), n))


def test_a_tensor_that_is_fed_drawn_or_a_float_is_no_shape(program):
    for unknown in (sd.data("n", [1], "int64"), sd.randint(1, 4), sd.nn.State(np.array([2]))):
        with pytest.raises(TypeError, match="known when the program is built"):
            sd.zeros(unknown)
    with pytest.raises(TypeError, match="known when the program is built"):  # Its derivative would be lost.
        sd.full_like(X, sd.to_tensor(0.5))


def test_an_input_that_is_declared_twice_is_one_input(program):
    first, second = (sd.data("x", [None], "float64") for _ in range(2))
    slope = primapi.grad(first * second, second)
    second[0] = 0
    got = sd.Executor().run(program, {"x": X}, [slope, first, second])
    assert_close(got, [2 * X, X, X * [0, 1, 1]])
    with pytest.raises(ValueError, match=r"called 'x' already, which is float64\[x.shape\[0\]\] and not float64\[3\]"):
        sd.data("x", [3], "float64")


def test_a_training_script_in_the_old_style(program):
    x, scale = sd.data("x", [3], "float64"), static.create_global_var([1], 2.0, "float64", persistable=True)
    with static.name_scope("model"):
        used, unused = (sd.create_parameter([3], "float64", name) for name in ("used", "unused"))
        loss, _ = (scale * used * x).sum(), unused + 1
    [(parameter, slope)] = static.append_backward(loss)
    executor = sd.Executor(static.cpu_places()[0])
    assert_close(executor.run(static.CompiledProgram(program), {"x": X}, [slope])[0], 2 * X)
    executor.close()
    assert parameter is used and program.current_block().has_var("x")
    assert {v.name for v in program.list_vars() if v.persistable} == {scale.name, "used", "unused"}


@pytest.mark.parametrize(
    ("lists", "kept"),
    [
        ({}, set()),
        ({"blacklist": {"dropout"}}, {"dropout"}),
        ({"whitelist": {"dropout"}}, {"softmax"}),
        ({"blacklist": {"softmax"}, "whitelist": {"softmax", "dropout"}}, {"softmax"}),
    ],
)
def test_chosen_ops_become_primitives(lists, kept, program):
    sd.nn.functional.softmax(sd.nn.functional.dropout(sd.data("x", [3])))
    primapi.to_prim(program.blocks, **lists)
    assert {op.type for op in program.block(0).ops} & {"softmax", "dropout"} == kept
    with pytest.raises(TypeError, match="blacklist must be a set"):
        primapi.to_prim(program.blocks, ("dropout",))


def test_products_on_plain_arrays():
    a, b, seed = random(2, 3), random(3, 2), random(2, 2)
    value, slopes = ad.vjp(sd.matmul, [a, b], seed)
    assert_close(value, a @ b)
    for got, want in zip(slopes, [seed @ b.T, a.T @ seed], strict=True):
        assert_close(got, want)
    assert_close(ad.jvp(lambda x, y: [x * y, x.sum()], (X, X), [X, 0 * X])[1][0], X * X)
    assert ad.vjp(sd.sin, X.astype("float32"))[1].dtype == "float32"
    with pytest.raises(RuntimeError, match="seed of shape"):
        ad.vjp(sd.square, X, np.ones(1))


def test_matrices_on_plain_arrays():
    rows = random(4, 3)
    hessian = ad.Hessian(lambda x, y: sd.sum(x**3 * y), [X, 2.0])
    assert hessian.shape == (4, 4)
    assert_close(hessian[:3, :3], np.diag(12 * X))
    assert_close(hessian[3], [*(3 * X**2), 0])
    assert_close(ad.Jacobian(sd.square, rows, is_batched=True)[:, 1, 1], 2 * rows[:, 1])
    assert_close(ad.Jacobian(sd.sin, X).sparse().toarray(), np.diag(np.cos(X)))
    assert_close(func.jit(lambda a: ad.Jacobian(lambda x: a * x, X)[:])(2.0), 2 * np.eye(3))
    with pytest.raises(RuntimeError, match="must give one number"):
        ad.Hessian(sd.square, X)


def test_a_matrix_on_plain_arrays_is_that_of_the_moment_when_it_was_made():
    x, weight, calls = X.copy(), sd.nn.State(2.0), sd.nn.State(0)

    def f(x):
        calls.value += 1
        return weight * x * x + sd.rand([3], "float64") * x

    jacobian = ad.Jacobian(f, x)
    before = jacobian[:]
    x[:], weight.value = 0, 0.0
    assert_close(jacobian[1], before[1])
    assert np.all(np.abs(np.diag(before) - 4 * X - 0.5) <= 0.5) and calls.value == 1


def show(x, message=None, **options):
    return static.Print(x, message=message, print_tensor_name=False, print_tensor_type=False, **options)


def printed(capfd):
    return capfd.readouterr().out.splitlines()


@engines
def test_print_runs_in_order_in_every_run_and_passes_derivatives(engine, program, capfd):
    x = sd.data("x", [None], "float64")
    static.Print(x, message="input", summarize=2, first_n=1)
    show(x.sum(), "unused")
    slope = ad.forward_grad(ad.grad(show(x * x) * x, x), x)
    for each in (program, program.clone(for_test=True)):
        assert_close(sd.Executor(engine=engine).run(each, {"x": [1, 2, 3]}, [slope])[0], [6, 12, 18])
    each_run = ["unused [] [6.0]", "[3] [1.0 4.0 9.0]"]
    assert printed(capfd) == ["input x float64[3] [1.0 2.0 ...]", *each_run, *each_run]
    assert program.state_dict() == {}


def doubling(x):
    return sd.scan(lambda carry, _: (2 * show(carry, print_tensor_shape=False), None), x, length=3)[0]


def halving(x):
    def step(x):
        show(x, print_tensor_shape=False)
        return [x / 2]

    return static.nn.while_loop(lambda x: x > 1, step, [x])[0]


def by_sign(x):
    return static.nn.cond(x > 0, lambda: show(x, "up"), lambda: show(-x, "down"))


@pytest.mark.parametrize(
    ("function", "argument", "lines"),
    [
        (func.jit(doubling), 1.0, ["[1.0]", "[2.0]", "[4.0]"]),
        (func.grad(doubling), 1.0, ["[1.0]", "[2.0]", "[4.0]"]),
        (func.hessian(func.checkpoint(lambda x: doubling(x) ** 2)), 1.0, ["[1.0]", "[2.0]", "[4.0]"]),
        (func.grad(halving), 4.0, ["[4.0]", "[2.0]"]),
        (func.grad(by_sign), -3.0, ["down [] [3.0]"]),
        (func.vmap(func.grad(lambda x: show(x) ** 2)), np.array([1.0, 2]), ["[] [1.0]", "[] [2.0]"]),
        (
            func.jit(lambda x: [show(x, "a"), func.jit(show)(x + 1), show(x, "c")]),
            1,
            ["a [] [1]", "[] [2]", "c [] [1]"],
        ),
        (show, np.array([1j]), ["[1] [1j]"]),
    ],
)
def test_print_runs_once_each_time_it_is_reached(function, argument, lines, func_engine, capfd):
    for _ in range(2):
        function(argument)
        assert printed(capfd) == lines


def test_a_saved_model_leaves_its_prints_out(program, tmp_path, capfd):
    x = sd.data("x", [3], "float64")
    static.save_inference_model(tmp_path / "model", [x], [2 * static.Print(x)])
    loaded, _, fetches = static.load_inference_model(tmp_path / "model")
    assert_close(sd.Executor().run(loaded, {"x": X}, fetches)[0], 2 * X)
    assert printed(capfd) == []


def namespace_at(root, path):
    for part in filter(None, path.split(".")):
        root = getattr(root, part)
    return root


@pytest.mark.parametrize("path", sorted({*unbuilt.NAMES, "fft", "optimizer", "optimizer.lr"} - {"Tensor"}))
def test_every_name_of_paddles_is_built_or_says_that_it_is_not(path):
    theirs, ours = namespace_at(pytest.importorskip("paddle"), path), namespace_at(sd, path)
    lacked = unbuilt.NAMES.get(path, "").split()
    assert [name for name in lacked if hasattr(ours, name)] == []
    for name in theirs.__all__:
        if not hasattr(ours, name):
            with pytest.raises(AttributeError, match=rf"Paddle has paddle\.[\w.]*{name}, but staticad does not"):
                getattr(ours, name)


def test_the_error_for_a_name_says_what_to_write_without_importing_paddle():
    script = """
import sys, staticad as sd
for asked in (lambda: sd.no_grad, lambda: sd.data("x", [1]).backward, lambda: sd.static.nothing):
    try:
        asked()
    except AttributeError as error:
        print(error)
assert not {"paddle", "staticad.numpy"} & sys.modules.keys()
"""
    lines = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    no_grad, backward, nothing = lines.splitlines()
    assert no_grad.startswith("Paddle has paddle.no_grad, but staticad does not: there is no tape")
    assert backward.startswith("Paddle has paddle.Tensor.backward") and "autograd.grad" in backward
    assert nothing == "module 'staticad.static' has no attribute 'nothing'"


def test_the_gradient_of_dynamic_mode_works_in_a_program():
    with sd.program_guard(main := sd.Program()):
        x, unused = sd.data("x", [3], "float64"), sd.data("unused", [1], "float64")
        x.stop_gradient = unused.stop_gradient = False
        [slope], [constant] = sd.grad(x**3, x, create_graph=True), sd.grad([x**3], [x], 2 * sd.ones_like(x))
        fetches = [slope, *sd.grad(slope, x), *sd.grad(constant * x, x)]
        assert sd.grad(x**2, [x, unused], allow_unused=True)[1] is None
        with pytest.raises(ValueError, match="input 1; pass allow_unused"):
            sd.grad(x**2, [x, unused])
    assert_close(sd.Executor().run(main, {"x": X}, fetches), [3 * X**2, 6 * X, 6 * X**2])
    with pytest.raises(TypeError, match=r"use func\.grad on a function"):
        sd.grad(np.sin)
