"""Special functions and three derivatives, by relative error against mpmath: in the tails, and at each joint."""

import functools

import mpmath as mp
import numpy as np
import pytest
from helpers import run

import staticad as sd
from staticad.scipy import special as sp

ORDERS = 3
# For the value and each derivative. Short of a joint, a closed form loses a digit or two with each order.
TOLERANCES = (1e-12, 1e-12, 1e-11, 1e-10)


def around(*joints):
    return [joint * factor for joint in joints for factor in (0.999, 1.001)]


def ndtri(p):
    return mp.findroot(lambda x: mp.log(mp.ncdf(x) / p), float(sp.ndtri(float(p))))


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


def betaln(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def ive(v):
    return lambda x: mp.besseli(v, x) * mp.exp(-abs(x))


def kve(v):
    return lambda x: mp.besselk(v, x) * mp.exp(x)


def lower_gamma(a, x):
    return x**a * mp.exp(-x) * mp.rgamma(a + 1) * mp.hyp1f1(1, a + 1, x, maxterms=10**5)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def student(df, t):
    return 0.5 + t * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df) / mp.sqrt(df) / mp.beta(df / 2, 0.5)


def wofz(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def spherical_j(n):
    return lambda x: x**n * mp.hyp0f1(n + 1.5, -x * x / 4) / mp.fac2(2 * n + 1)


ROWS = {
    "erfcx": (sp.erfcx, lambda x: mp.exp(x * x) * mp.erfc(x), [-20, 0, 1, *around(12.5**0.5), 30, 1e8]),
    "log_ndtr": (sp.log_ndtr, log_ndtr, [-1e8, -40, *around(-5), 0, 3, 30]),
    "ndtr": (sp.ndtr, mp.ncdf, [-30, -0.5, 2]),
    "ndtri": (sp.ndtri, ndtri, [1e-30, 1e-5, *around(4.83e-4), 0.5 + 2.0**-30, 1 - 2.0**-30]),
    "erfinv": (sp.erfinv, mp.erfinv, [1e-20, -0.5, 1 - 2.0**-20]),
    "dawsn": (sp.dawsn, lambda x: mp.exp(-x * x) * mp.erfi(x) * mp.sqrt(mp.pi) / 2, [1e-9, *around(7), -1e6]),
    "betaln by the larger": (
        lambda a: sp.betaln(a, 0.5),
        lambda a: betaln(a, 0.5),
        [1e-9, 0.5, *around(10), 1e5, 1e15],
    ),
    "betaln by the smaller": (lambda a: sp.betaln(a, 1e12), lambda a: betaln(a, 1e12), [1e-3, 3, 1e6, 1e12]),
    "poch": (lambda z: sp.poch(z, 0.5), lambda z: mp.rf(z, 0.5), [-2.25, 0.25, *around(10), 1e12]),
    "rgamma": (sp.rgamma, mp.rgamma, [-20, -2.5, -1, 0, *around(0.5), 50]),
    "polygamma": (lambda x: sp.polygamma(2, x), lambda x: mp.psi(2, x), [-7.25, 1e-9, 3, 1e9]),
    "zeta": (sp.zeta, mp.zeta, [-30.5, -2, *around(-0.25), 0, 1.001, 40]),
    "hurwitz": (lambda s: sp.zeta(s, 20), lambda s: mp.zeta(s, 20), [1.001, 4, 40]),
    "j0": (sp.j0, mp.j0, [0, 1e-3, *around(3), -41]),
    "j1": (sp.j1, mp.j1, [0, 1e-9, *around(3), -41]),
    "i1": (sp.i1, lambda x: mp.besseli(1, x), [0, 1e-9, *around(3), -300]),
    "i0e": (sp.i0e, ive(0), [1e-9, 3, *around(25), -1e3, 1e12]),
    "i1e": (sp.i1e, ive(1), [1e-9, *around(3, 26), -1e3, 1e12]),
    "ive": (lambda x: sp.ive(3, x), ive(3), [1e-3, *around(34), -1e3, 1e8]),
    "kve": (lambda x: sp.kve(1.5, x), kve(1.5), [1e-9, *around(27.25), 1e8]),
    "k0e": (sp.k0e, kve(0), [1e3, 1e12]),
    "spherical_jn": (lambda x: sp.spherical_jn(1, x), spherical_j(1), [0, 1e-9, -0.5, 30]),
    "si": (lambda x: sp.sici(x)[0], mp.si, [0, 1e-9, *around(2), -50]),
    "spence": (sp.spence, lambda x: mp.re(mp.polylog(2, 1 - x)), [0.3, 1, 1 + 2.0**-30, 30]),
    "exprel": (sp.exprel, lambda x: mp.hyp1f1(1, 2, x), [0, 1e-9, *around(-1, 1), -1e9, 600]),
    "ellipk": (sp.ellipk, mp.ellipk, [-1e6, 0, *around(-0.25, 0.25), 1 - 2.0**-30]),
    "ellipe": (sp.ellipe, mp.ellipe, [-1e6, 0, *around(-0.25, 0.25), 1 - 2.0**-30]),
    "boxcox": (lambda p: sp.boxcox(3.0, p), lambda p: mp.log(3) * mp.hyp1f1(1, 2, p * mp.log(3)), [0, 1e-9, -50, 50]),
    "pseudo_huber": (lambda r: sp.pseudo_huber(2.0, r), lambda r: 2 * mp.hypot(2, r) - 4, [0, 1e-9, 2, -1e9]),
    "kl_div": (lambda x: sp.kl_div(x, 2.0), lambda x: x * mp.log(x / 2) - x + 2, [1e-20, *around(1, 4), 1e20]),
    "weighted logsumexp": (
        lambda x: sp.logsumexp(sd.stack([x, 0 * x], -1), -1, [3.0, 1.0]),
        lambda x: mp.log1p(3 * mp.exp(x)),
        [-40, -np.log(3) - 0.01, 40],
    ),
    "logsumexp by a weight": (
        lambda b: sp.logsumexp([2.0, 1.0], -1, sd.stack([b, 0 * b + 1], -1)),
        lambda b: mp.log(b * mp.exp(2) + mp.e),
        [0, -0.25, 1e-20, 1e20],
    ),
    "wofz": (lambda x: sp.wofz(x + 0.5j).real(), lambda x: wofz(x + 0.5j).real, [0.1, *around(48.75**0.5), -1e4]),
    "lambertw": (lambda x: sp.lambertw(x).real(), lambda x: mp.lambertw(x).real, [-5, -0.3, 0, 1e9]),
    "gammainc by x": (lambda x: sp.gammainc(2, x), lambda x: lower_gamma(2, x), [0, 1e-9, 0.9, 1.1, 100]),
    "gammainc of a large shape": (lambda x: sp.gammainc(1e4, x), lambda x: lower_gamma(1e4, x), [9700, 10050]),
    "betainc by x": (lambda x: sp.betainc(2, 3, x), lambda x: x * x * (6 - 8 * x + 3 * x * x), [0, 1e-9, 0.5, 1]),
    **{
        f"gammainc by a, at {x}": (
            lambda a, x=x: sp.gammainc(a, x),
            lambda a, x=x: lower_gamma(a, mp.mpf(x)),
            shapes,
        )
        for x, shapes in {1e-9: [1e-3, 5], 1.5: [1e-6, *around(0.5), 60], 60: [0.1, 59.5], 1e4: [9700, 10200]}.items()
    },
    **{
        f"betainc by a, at {b} and {x}": (
            lambda a, b=b, x=x: sp.betainc(a, b, x),
            lambda a, b=b, x=x: lower_beta(a, b, x),
            shapes,
        )
        for (b, x), shapes in {(0.5, 0.25): [1e-6, 40], (5, 0.5): [1e-6, *around(5), 90], (200, 1e-3): [0.5, 9]}.items()
    },
    "betainc by a large a": (lambda a: sp.betainc(a, 0.5, 0.998), lambda a: lower_beta(a, 0.5, 0.998), around(747.5)),
    "betainc by b": (lambda b: sp.betainc(0.5, b, 0.75), lambda b: lower_beta(0.5, b, 0.75), [1e-6, 0.3, 30]),
    **{
        f"stdtr by df, at {t}": (lambda df, t=t: sp.stdtr(df, t), lambda df, t=t: student(df, mp.mpf(t)), [0.5, 3, 20])
        for t in (1e-9, 0.75, -30)
    },
}
IN_EVERY_RUN = ("log_ndtr", "ndtri", "betaln by the larger", "j1", "i0e", "gammainc by a, at 1.5")


@functools.cache
def exact_orders(name):
    _, exact, points = ROWS[name]
    with mp.workdps(40):  # For differences, mpmath multiplies the digits by the order.
        step = mp.mpf(10) ** -25
        rows = [[exact(p), *list(mp.diffs(exact, p, ORDERS, h=step * (abs(p) or 1)))[1:]] for p in map(mp.mpf, points)]
    return np.array(rows, "float64").T


def computed_orders(name, engine):
    function, _, points = ROWS[name]

    def orders(x):
        ys = [function(x)]
        for _ in range(ORDERS):
            ys.append(sd.autograd.grad(ys[-1], x))
        return ys

    return run(orders, np.array(points, "float64"), engine=engine)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in IN_EVERY_RUN else pytest.mark.exhaustive) for name in ROWS]
)
def test_relative_accuracy(name):
    for got, want, tolerance in zip(computed_orders(name, "native"), exact_orders(name), TOLERANCES, strict=True):
        # The differences of mpmath leave a trace where a derivative vanishes.
        np.testing.assert_allclose(got, np.where((got == 0) & (abs(want) < 1e-23), 0, want), tolerance)
