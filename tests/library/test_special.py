"""What the table cannot say of `staticad.scipy.special`: each engine's way to SciPy, edges, errors and saved files."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
from helpers import CHILD_SECONDS, assert_close, build, feed, run

import staticad as sd
from staticad import func, ops
from staticad.prims.special import FUNCTIONS, Special
from staticad.scipy import special as sp

EDGES = [0.0, 1e-300, -1e-20, 1e-4, 0.5, -0.5, 1.0, -1.0, 2.0, -3.0, 9.0, -40.0, 1e30, -1e30, np.inf, -np.inf, np.nan]
SPELLED = [name for name, (op, _) in FUNCTIONS.items() if isinstance(op, Special) and not op.is_called]
CALLED = [name for name, (op, _) in FUNCTIONS.items() if isinstance(op, Special) and op.is_called]
X = np.linspace(0.1, 0.9, 5)


def grid(values, count):
    return [axis.ravel() for axis in np.meshgrid(*[values] * count)]


def applied(names):
    """Each of the primitives, on as many of the arrays as it takes."""
    call = sd.frontend.calls.apply
    return lambda *xs: [call(ops.special.special, name, xs[: FUNCTIONS[name][1]]) for name in names]


def assert_agree(names, got, want):
    for name, a, b in zip(names, got, want, strict=True):
        np.testing.assert_allclose(a, b, 1e-13, 1e-305, err_msg=name)


def test_scipys_own_ufuncs_take_traced_values():
    def f(x):
        return scipy.special.gammaln(x) + scipy.special.j0(x) + scipy.special.sici(x)[0]

    assert_close(func.vmap(func.grad(f))(X), scipy.special.psi(X) - scipy.special.j1(X) + np.sin(X) / X)


def test_so_do_its_functions_that_only_call_a_ufunc():
    def f(x):
        return [scipy.special.zeta(x), scipy.special.zeta(3, x), scipy.special.lambertw(x, -1).imag]

    for got, want in zip(func.jit(f)(X), f(X), strict=True):
        assert_close(got, want)


def test_every_routine_is_found_and_called_as_numpy_calls_it():
    arrays = [np.array([0.0, 1, 2, 3, 2]), X + 0.2, X[::-1], X - 0.05]
    for given in (arrays, [np.array(x[-1]) for x in arrays]):
        assert_agree(CALLED, *(run(applied(CALLED), *given, engine=engine) for engine in ("native", "numpy")))


@pytest.mark.parametrize("engine", ["native", pytest.param("paddle", marks=pytest.mark.exhaustive)])
def test_spellings_at_the_edges(engine):
    if engine == "paddle":
        pytest.importorskip("paddle")
    names = [name for name in SPELLED if name not in ("hurwitz_zeta", "kl_div")]  # SciPy's own overflow here.
    arrays = grid(EDGES, 2)
    assert_agree(names, *(run(applied(names), *arrays, engine=each) for each in (engine, "numpy")))


def test_interpolants_are_within_a_few_units_in_the_last_place():
    wide, unit = np.geomspace(1e-6, 1e6, 2001), np.geomspace(1e-300, 1, 2001)
    points = {"erfcx": wide, "log_ndtr": -wide, "i0e": wide, "i1e": wide, "ndtri": unit, "erfinv": np.tanh(wide)}
    got = func.jit(lambda points: {name: getattr(sp, name)(x) for name, x in points.items()})(points)
    for name, x in points.items():
        np.testing.assert_allclose(got[name], getattr(scipy.special, name)(x), 12 * np.finfo(float).eps, err_msg=name)


def test_a_gpu_takes_its_own_function_a_spelling_or_the_host(gpu):
    def slopes(x):
        y = sp.j1(x) + sp.gamma(x) + sp.ndtri(x) + sp.gammainc(x, 2.0) + sp.eval_legendre(3, x) + sp.lambertw(x).real()
        return [y, sd.autograd.grad(y, x)]

    program, outputs = build(slopes, X, any_batch=True)
    for got, want in zip(gpu.run(program, feed(X), outputs), run(slopes, X, engine="numpy"), strict=True):
        assert_close(got, want)


@pytest.mark.exhaustive
def test_paddle_has_its_own_or_names_what_it_lacks():
    pytest.importorskip("paddle")
    assert_close(run(lambda x: sp.gamma(x - 2), X, engine="paddle"), scipy.special.gamma(X - 2))
    a, x = grid([-1, 0, 0.5, 3, 40, np.inf, np.nan], 2)
    np.testing.assert_allclose(run(sp.gammaincc, a, x, engine="paddle"), scipy.special.gammaincc(a, x), 1e-12)
    with pytest.raises(NotImplementedError, match="k0"):
        run(sp.k0, X, engine="paddle")


def test_routines_fuse_and_run_on_all_threads_without_python():
    x = np.linspace(0.1, 30, 50_000)
    program, total = build(lambda x: sd.sum(sp.j0(x) * sp.gammaincc(2.5, x)), x)
    assert "a region of 50000 rows" in sd.Executor().explain(program, [total]).replace(",", "")
    assert_close(sd.Executor().run(program, feed(x), [total])[0], scipy.special.j0(x) @ scipy.special.gammaincc(2.5, x))


def test_routines_in_a_loop_of_scalars():
    def iterated(x):
        return sd.static.nn.while_loop(lambda i, x: i < 9, lambda i, x: [i + 1, sp.airy(x)[2]], [sd.zeros([]), x])[1]

    want = list(itertools.accumulate(range(9), lambda x, _: scipy.special.airy(x)[2], initial=-2.0))[-1]
    assert_close(run(iterated, np.array(-2.0)), np.array(want))


SCRIPT = """
import sys, numpy as np, staticad as sd
from staticad.engines.native import host
assert "scipy.special" not in sys.modules
if sys.argv[1] == "again":
    host._object_code = None
import scipy.special
x = np.linspace(1, 2, 9)
np.testing.assert_array_equal(sd.func.jit(scipy.special.k0)(x), scipy.special.k0(x))
"""


@pytest.mark.exhaustive
def test_code_from_the_disk_is_linked_to_the_addresses_of_its_new_process(tmp_path, monkeypatch):
    monkeypatch.setenv("STATICAD_CACHE_DIR", str(tmp_path))
    for turn in ("first", "again"):
        subprocess.run([sys.executable, "-c", SCRIPT, turn], check=True, timeout=CHILD_SECONDS)


def test_a_saved_program_holds_the_name_which_loading_checks(tmp_path, monkeypatch, program):
    x = sd.data("x", [None], "float64")
    sd.static.save_inference_model(tmp_path / "model", [x], [sp.jv(1.5, x)], sd.Executor())
    loaded, _, fetches = sd.static.load_inference_model(tmp_path / "model", sd.Executor())
    assert_close(sd.Executor().run(loaded, {"x": X}, fetches)[0], scipy.special.jv(1.5, X))
    monkeypatch.delitem(FUNCTIONS, "jv")
    monkeypatch.setattr(sys.modules["staticad.ops.original"], "_templates", {})
    with pytest.raises(ValueError, match="no special function 'jv'"):
        sd.static.load_inference_model(tmp_path / "model", sd.Executor())


@pytest.mark.parametrize("transform", [func.grad, func.jacfwd, func.hessian, lambda f: func.jit(func.hessian(f))])
@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda p: sp.jv(p, p), "jv by v"), (lambda p: sp.hyp2f1(1.0, 2.0, p, 0.5), "hyp2f1 by c")],
    ids=["order", "parameter"],
)
def test_a_derivative_that_is_not_built_is_named(transform, function, message):
    with pytest.raises(NotImplementedError, match=f"derivative of {message} is not built"):
        transform(function)(np.float64(1.5))


def test_a_traced_order_need_not_be_differentiated():
    curvature = func.jit(func.hessian(sp.jv, argnums=1))(np.float64(1.5), np.float64(2))
    assert_close(curvature, np.array(scipy.special.jvp(1.5, 2, 2)))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: sp.gamma(1j * x), "real values"),
        (lambda x: sp.ndtr(1j * x), "real values"),
        (lambda x: sp.logsumexp(1j * x), "real values"),
        (lambda x: sp.eval_legendre(2.5, x), "degree must be of an integer type"),
        (lambda x: sp.comb(x, 2, exact=True), "exact is not built"),
        (lambda x: scipy.special.struve(1, x), "struve"),
    ],
)
def test_what_is_not_built_is_refused(function, message):
    with pytest.raises(TypeError, match=message):
        func.jit(function)(X)


@pytest.mark.parametrize(
    ("function", "point", "value", "slopes"),
    [
        (sp.xlogy, (0, 0), 0, (-np.inf, 0)),
        (sp.xlogy, (0, np.e), 0, (1, 0)),
        (sp.xlog1py, (0, -1), 0, (-np.inf, 0)),
        (sp.entr, (0,), 0, (np.inf,)),
        (sp.kl_div, (0, 2), 2, (-np.inf, 1)),
        (sp.rel_entr, (-1, -1), np.inf, (np.nan, np.nan)),
        (sp.gammainc, (1, 0), 0, (0, 1)),
        (sp.gammainc, (2, np.inf), 1, (0, 0)),
        (sp.gammainc, (-0.5, 1), np.nan, (np.nan, np.nan)),
        (sp.betainc, (2, 1, 1), 1, (0, 0, 2)),
        (sp.betainc, (2, 2, 1.5), np.nan, (np.nan, np.nan, np.nan)),
        (sp.stdtr, (np.inf, 0), 0.5, (0, (2 * np.pi) ** -0.5)),
        (sp.log_ndtr, (np.inf,), 0, (0,)),
        (sp.exp1, (-1,), np.nan, (np.nan,)),
        (sp.loggamma, (-0.5,), np.nan, (np.nan,)),
    ],
    ids=lambda x: getattr(x, "__name__", None),
)
def test_at_the_end_of_a_domain_and_beyond(function, point, value, slopes, monkeypatch):
    monkeypatch.setenv("STATICAD_ENGINE", "numpy")
    got = func.value_and_grad(lambda point: function(*point))(tuple(map(np.float64, point)))
    np.testing.assert_allclose([got[0], *got[1]], [value, *slopes], 1e-14)


def test_logsumexp_of_terms_that_are_absent_infinite_or_cancel():
    a = np.array([[np.nan, 1], [np.inf, 1], [-np.inf, -np.inf], [1, 1], [2, 3], [np.inf, np.inf], [900, -900], [1, 2]])
    b = np.array([[0, 2], [-1, 1], [1, 1], [1, -1], [0, 0], [1, -1], [0, 1], [1, -1.0]])
    got, signs = func.jit(lambda a, b: sp.logsumexp(a, 1, b, return_sign=True))(a, b)
    want = [1 + np.log(2), np.inf, -np.inf, -np.inf, -np.inf, np.nan, -900, np.log(np.e**2 - np.e)]
    np.testing.assert_allclose(got, want, 1e-15)
    np.testing.assert_array_equal(signs, [1, -1, 0, 0, 0, np.nan, 1, -1])


def test_integers_become_float64_and_float32_stays():
    whole, single = func.jit(lambda n, x: (sp.factorial(n), sp.jv(n, x)))(np.arange(15, 20), X.astype("float32"))
    np.testing.assert_array_equal(whole, scipy.special.factorial(np.arange(15, 20)))
    assert single.dtype == "float32"
