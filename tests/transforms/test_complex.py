"""Complex numbers, against NumPy and mpmath."""

import mpmath
import numpy as np
import pytest
from helpers import assert_close, engines, random
from op_cases import CASES

import staticad as sd
from staticad import func, nn
from staticad.ops import ORIGINALS


def complexes(*shape, seed=0):
    return random(*shape, seed=seed, low=-1, high=1) + 1j * random(*shape, seed=seed + 100, low=-1, high=1)


def run(function, *arrays, executor):
    program = sd.Program()
    with sd.program_guard(program):
        outputs = function(*(sd.data(f"x{i}", [None, *x.shape[1:]], x.dtype) for i, x in enumerate(arrays)))
    return executor.run(program, {f"x{i}": x for i, x in enumerate(arrays)}, outputs)


def real_gradient(loss, z, step=1e-6):
    """d/d(real) + i d/d(imag) of a NumPy function."""
    moves = np.eye(z.size).reshape(-1, *z.shape) * step
    slopes = [[(loss(z + unit * move) - loss(z - unit * move)) / (2 * step) for move in moves] for unit in (1, 1j)]
    return (np.array(slopes[0]) + 1j * np.array(slopes[1])).reshape(z.shape)


FUNCTIONS = [
    "exp",
    "expm1",
    "log",
    "log1p",
    "sqrt",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
]
# The axes are where a formula with `abs` in it would lose a derivative.
POINTS = np.array([0.3 + 0.4j, -1.7 + 0.2j, -0.6 - 2.5j, 0.5, 0.5j, -0.4j, 1e-9 + 2e-9j, 1 + 1e-8j + 1e-8, 40 - 3j])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_and_two_derivatives_keep_their_relative_accuracy(name, func_engine):
    exact, points = getattr(mpmath, name), POINTS[POINTS != 0.5] if name == "acosh" else POINTS

    def slope(f):
        return lambda z: func.jvp(f, [z], [np.ones_like(points)])[1]

    f = getattr(sd, name)
    got = func.jit(lambda z: (f(z), slope(f)(z), slope(slope(f))(z)))(points)
    with mpmath.workdps(90):
        for order, values in enumerate(got):
            want = np.array([complex(mpmath.diff(exact, mpmath.mpc(z), order)) for z in points])
            # A second derivative that vanishes at zero is a difference of terms as large as the first.
            slack = 1e-14 * np.abs(got[1]) if order == 2 else 0
            assert np.all(
                np.abs(values - want)
                <= 1e-7 * np.abs(want) * (np.abs(points - 1) < 1e-6) + 1e-12 * np.abs(want) + slack
            )


@pytest.mark.parametrize("name", ["sqrt", "log", "arcsin", "arccos", "arccosh", "arctanh", "arcsinh", "arctan"])
def test_the_sign_of_a_zero_picks_the_side_of_a_cut(name, func_engine):
    z = np.array([complex(a, b) for big in (2, -2) for zero in (0.0, -0.0) for a, b in ((big, zero), (zero, big))])
    assert_close(func.jit(lambda z: getattr(np, name)(z))(z), getattr(np, name)(z))


def test_arithmetic_before_a_cut_keeps_the_side_that_numpy_takes(func_engine):
    def sides(w):
        operands = [1 - w * w, 1 - w**2, -w + 1, -2 * w, w * w - 10, 1 / w, w / -2, w.conj() + 0j, -(w.real + 0j)]
        return np.stack([f(z) for z in operands for f in (np.sqrt, np.log, np.angle, np.arcsin, lambda z: z**0.3)])

    w = np.array([2, -3], complex)
    assert_close(func.jit(sides)(w), sides(w))


def test_a_polynomial_has_all_its_derivatives_at_zero(func_engine):
    curvature = func.hessian(lambda x: ((x * (1 + 2j)) ** np.arange(6)).real.sum())(0.0)
    assert curvature == pytest.approx(-6)


def test_division_neither_overflows_nor_vanishes(func_engine):
    z = np.array([1e300 + 1e300j, 1e-300 - 2e-300j, 1 + 1j, 1 + 1j])
    w = np.array([3e300 - 1e300j, 1e-300j + 1e-301, complex(np.inf, 1), 1e-200 + 1e200j])
    np.testing.assert_allclose(func.jit(lambda z, w: z / w)(z, w), z / w, rtol=1e-15)


def test_powers_of_zero(func_engine):
    powers = func.jit(lambda z, w: func.jvp(lambda z: z**w, [z], [1 + 1j]))(0j, np.array([0, 1, 2, 2.5]))
    assert_close(powers, np.array([[1, 0, 0, 0], [0, 1 + 1j, 0, 0]], complex))


def test_the_squared_magnitude_is_smooth_at_zero(func_engine):
    assert_close(func.hessian(lambda x: abs(x[0] + 1j * x[1]) ** 2)(np.zeros(2)), 2 * np.eye(2))
    assert func.grad(lambda z: abs(z))(0j) == 0


def is_plain_case(case):
    is_real_only = case.op in ("cast", "real", "imag", "conj", "angle", "as_real", "detach", "norm", "vector_norm")
    op = ORIGINALS.get(case.op)
    return op and op.takes_complex and not is_real_only and "linalg" not in op.namespaces


@pytest.mark.parametrize(
    "case", [case for case in CASES if is_plain_case(case) and case.attrs is not None], ids=lambda case: case.op
)
def test_an_op_that_takes_complex_values_does_what_numpy_does(case, monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")
    arrays = [x + 0.5j * np.flip(x) if x.dtype.kind == "f" and np.isfinite(x).all() else x for x in case.arrays]
    got, want = func.jit(case.call)(*arrays), case.reference(*arrays)
    for a, b in zip(got, want, strict=True) if isinstance(got, list) else [(got, want)]:
        assert_close(a, b, 1e-12, scale=case.terms)


@pytest.mark.parametrize("p", [None, 1, 3, np.inf])
def test_norms(p):
    z = complexes(5)
    assert_close(func.jit(lambda z: sd.linalg.norm(z, p))(z), np.linalg.norm(z, p))


@pytest.mark.parametrize(
    "call", [sd.max, sd.sort, sd.erf, nn.functional.relu, lambda z: z < 1, lambda z: nn.functional.mse_loss(z, z)]
)
def test_an_op_for_real_values_refuses_complex_ones(call):
    with pytest.raises(TypeError, match=r"expected real values, got complex128\[3\]; take real\(\)"):
        func.jit(call)(complexes(3))


def test_a_real_array_does_not_drop_an_imaginary_part():
    def written(x):
        x = x.copy()
        x[0] = 1j * x[1]
        return x

    with pytest.raises(TypeError, match="cannot hold the imaginary part"):
        func.jit(written)(random(3))
    with pytest.raises(ValueError, match="complex128 cannot be cast"):
        program = sd.Program()
        with sd.program_guard(program):
            y = sd.data("x", [3], "float64") * 2
        sd.Executor().run(program, {"x": complexes(3)}, [y])


@pytest.mark.parametrize("narrow", ["float32", "complex64"])
def test_python_numbers_do_not_widen(narrow):
    x = random(3).astype(narrow)

    def mixed(x):
        return (
            x * 1j,
            (2 + 1j) / x,
            x * np.complex128(1j),
            x + np.ones(3, "complex64"),
            abs(x * 1j),
            x.astype(complex) * 0.1j,
        )

    for got, want in zip(func.jit(mixed)(x), mixed(x), strict=True):
        assert got.dtype == want.dtype
        assert_close(got, want)


def oscillators(z, xp):
    return xp.sum(abs(xp.cumprod(xp.exp(1j * z) * 0.9, 0) @ z.conj().T) ** 2) + xp.sum(
        (z[::-1] / (2 + z)).imag if xp is np else (z[::-1] / (2 + z)).imag()
    )


@pytest.fixture(params=["numpy", "native", "paddle", "gpu"])
def executor(request):
    if request.param == "gpu":
        request.getfixturevalue("simulated")
        return sd.Executor(sd.CUDAPlace(0))
    if request.param == "paddle":
        pytest.importorskip("paddle")
    return sd.Executor(engine=request.param)


def test_a_gradient_on_every_engine(executor):
    def with_gradient(z):
        z.stop_gradient = False
        loss = oscillators(z, sd)
        return [loss, *sd.static.gradients(loss, z)]

    z = complexes(3, 2)
    loss, gradient = run(with_gradient, z, executor=executor)
    assert_close(loss, oscillators(z, np))
    assert_close(gradient, real_gradient(lambda z: oscillators(z, np), z), 1e-8)


def test_loops_branches_maps_and_checkpoints(func_engine):
    def ours(z):
        last, steps = sd.scan(func.checkpoint(lambda c, row: (c * row + 0.5j, c.conj())), z[0], z)
        _, grown = sd.static.nn.while_loop(lambda n, _: n < 3, lambda n, w: [n + 1, w * w / 2], [0, last])
        picked = sd.static.nn.cond(z[0, 0].real < 5, lambda: grown * 1j, lambda: grown)
        return abs(func.vmap(lambda row: row @ picked)(steps)).sum()

    def theirs(z):
        last, steps = z[0], []
        for row in z:
            steps.append(last.conj())
            last = last * row + 0.5j
        return abs(np.array(steps) @ (1j * last**8 / 2**7)).sum()

    z = complexes(4, 2)
    value, gradient = func.value_and_grad(ours)(z)
    assert_close(value, theirs(z))
    assert_close(gradient, real_gradient(theirs, z), 1e-7)


def test_custom_rules_and_calls_of_python(func_engine):
    @func.custom_jvp
    def cube(z):
        return sd.static.py_func(lambda z: z**3, z, z)

    cube.defjvp(lambda primals, tangents: (cube(*primals), 3 * primals[0] ** 2 * tangents[0]))
    z = complexes(3)
    assert_close(func.grad(lambda z: cube(z).real.sum())(z), np.conj(3 * z**2))


@pytest.mark.parametrize("jacobian", [func.jacfwd, func.jacrev])
def test_jacobians_with_one_complex_side(jacobian, func_engine):
    x, z = random(3), complexes(3)
    by_real, plain = jacobian(lambda x: (np.exp(1j * x), x * x))(x)
    assert_close(by_real, np.diag(1j * np.exp(1j * x)))
    assert_close(plain, np.diag(2 * x))
    by_z, by_x = jacobian(lambda z, x: abs(z) * x, (0, 1))(z, x)
    assert_close(by_z, np.diag(x * z / abs(z)))
    assert_close(by_x, np.diag(abs(z)))


def test_derivatives_that_would_be_ambiguous_are_refused():
    z = complexes(3)
    with pytest.raises(TypeError, match="holomorphic"):
        func.jacfwd(sd.exp)(z)
    with pytest.raises(TypeError, match="must return real values"):
        func.grad(lambda z: z.sum())(z)
    with pytest.raises(TypeError, match="real outputs by real inputs"):
        func.jacobian(lambda x: x * 1j, sparse=True)(random(3))


def test_a_sparse_jacobian_through_complex_values():
    x = random(6)
    got = func.jacobian(lambda x: (np.exp(1j * x[1:]) * x[:-1]).real, sparse=True)(x)
    assert got.nnz == 10
    assert_close(got.toarray(), func.jacfwd(lambda x: np.cos(x[1:]) * x[:-1])(x))


@engines
def test_the_laplacian_of_a_plane_wave(engine):
    def both(x):
        x.stop_gradient = False
        wave = sd.exp(1j * (x @ np.array([[2.0], [3.0]])))
        return [wave, sd.autograd.laplacian(wave, x)]

    wave, curvature = run(both, random(5, 2), executor=sd.Executor(engine=engine))
    assert_close(curvature, -13 * wave)


def fit(optimizer, dtype, shape, as_complex):
    program, target = sd.Program(), complexes(3)
    with sd.program_guard(program, sd.Program()):
        w = sd.create_parameter(shape, dtype, default_initializer=nn.initializer.Constant(0.0))
        loss = sd.sum(abs(as_complex(w) - target) ** 2)
        if optimizer is not None:
            optimizer(0.1).minimize(loss)
    executor = sd.Executor()
    if optimizer is None:
        sd.optimizer.minimize_scipy(loss, executor, {})
        assert_close(w.numpy().reshape(-1).view(complex), target, 1e-6)
    for _ in range(5):
        executor.run(program)
    return w.numpy().reshape(-1).view(complex)


@pytest.mark.parametrize("optimizer", [sd.optimizer.SGD, sd.optimizer.Adam, sd.optimizer.RMSProp, None])
def test_a_complex_parameter_trains_as_its_parts_would(optimizer):
    got = fit(optimizer, "complex128", [3], lambda w: w)
    assert np.all(got != 0)
    assert_close(got, fit(optimizer, "float64", [3, 2], sd.as_complex))


def test_a_state(func_engine):
    phase = nn.State(np.ones(2, "complex64"))

    @func.jit
    def turn():
        phase.value = phase.value * 1j

    turn(), turn(), turn()
    assert_close(phase.numpy(), np.full(2, -1j, "complex64"))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_saved_files(dtype, tmp_path):
    z, start = complexes(4, 2).astype(dtype), complexes(2, seed=1).astype(dtype)
    sd.save({"z": z}, tmp_path / "arrays")
    np.testing.assert_array_equal(sd.load(tmp_path / "arrays")["z"], z, strict=True)
    program = sd.Program()
    with sd.program_guard(program, sd.Program()):
        x = sd.data("x", [None, 2], dtype)
        w = sd.create_parameter([2], dtype, default_initializer=nn.initializer.Assign(start))
        y = sd.scan(lambda total, row: (total + row * w * (1 + 2j), None), sd.zeros([2], dtype), x)[0]
        outputs = [y, *sd.static.gradients(sd.sum(abs(y) ** 2), w)]
    sd.static.save_inference_model(tmp_path / "model", [x], outputs, program=program)
    loaded, _, fetches = sd.static.load_inference_model(tmp_path / "model")
    y, gradient = sd.Executor().run(loaded, {"x": z}, fetches)
    factor = z.sum(0) * (1 + 2j)
    assert_close(y, factor * start)
    assert_close(gradient, 2 * abs(factor) ** 2 * start)


def test_orig2prim_and_back():
    def lowered(z):
        y = sd.exp(z * 1j)
        sd.autograd.orig2prim()
        sd.autograd.prim2orig()
        return [y]

    z = complexes(3)
    assert_close(run(lowered, z, executor=sd.Executor())[0], np.exp(1j * z))


def test_views_of_the_parts_write_through():
    def filled(x):
        z = x * (1 + 1j)
        z.imag = x**2
        part = z.real
        part[1:] *= 3
        return z, part

    assert_close(func.jit(filled)(random(3)), filled(random(3)))
