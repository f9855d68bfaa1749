import numpy as np

from library_cases import case, cases

HOLES = np.array([0.3, np.nan, np.inf, -np.inf])
WHOLE = np.array([0, 12, -18, 7, 2**40 * 3, -1])

CASES = [
    *cases("""
        np.deg2rad(v), np.radians(v), np.rad2deg(v), np.degrees(v), np.exp2(v), np.exp2(z), np.logaddexp2(x, v)
        np.cbrt(v), np.fmax(x, y), np.fmin(x, 0.5), np.copysign(x, v), np.signbit(v), np.heaviside(v * b, x)
        np.float_power(x, v), np.float_power(z, 2), np.fmod(v, 0.3)
        np.fmod(i - 2, -2), np.divmod(v, 0.3), np.modf(3 * v)
        np.frexp(v), np.ldexp(v, i), np.nextafter(v, x), np.spacing(v.astype(float))
        np.clip(v, -0.5, 0.6), np.clip(R, x - 1, None), np.clip(i, max=2), np.clip(x, y, 0.5)
        np.round(9 * v), np.around(z, 1), np.round(17 * i, -1), np.fix(3 * v), np.sinc(v)
        np.i0(3 * v)
        np.isclose(x, x + 1e-3 * b), np.allclose(z, z + 1e-4, atol=1e-3), np.array_equal(x, y), np.array_equal(x, R)
        np.array_equiv(x, x + 0 * R), np.array_equiv(x, w), np.isreal(z * b), np.iscomplex(x), np.real_if_close(x)
        np.add(x, y, out=2 * x), np.multiply(x, y, 2 * x), np.sqrt(v, out=2 * x, where=v > 0), np.add(i, i, dtype=float)
        np.floor_divide(7, i, out=-i, where=i > 0), np.multiply(x, 9, out=-i, casting="unsafe"), np.modf(v, 2 * x)
        np.subtract.outer(x, R), np.multiply.outer(z, s), np.less.outer(i, i)
        np.add.reduce(R), np.multiply.reduce(Z, 1, initial=2)
        np.maximum.reduce(T, (0, 2)), np.logical_and.reduce(R > 0)
        np.logaddexp.reduce(R, 1), np.subtract.reduce(R)
        np.hypot.reduce(T, None, keepdims=True), np.bitwise_or.reduce(i)
        np.fmax.reduce(R, 1, where=b, initial=-2.0), np.logical_xor.reduce(i), np.divide.reduce(z)
        np.add.accumulate(R, 1), np.maximum.accumulate(w), np.logaddexp.accumulate(R, 1), np.subtract.accumulate(z)
        np.add.reduceat(w, [0, 4, 1, 5]), np.multiply.reduceat(R, [0, 1], 1), np.minimum.reduceat(w, [1, 3])
    """),
    *(
        case(code, smooth=False, n=WHOLE, k=np.array([3, 0, 62, 63, 64, -1]), m=np.array([0, 18, 12, 0, 2**35, 5]))
        for code in [
            "np.left_shift(n, k), np.right_shift(n, k), np.left_shift(1, i), np.bitwise_count(n).astype(int)",
            "np.gcd(n, m), np.lcm(n, m), np.gcd(i, 6), np.gcd.reduce(m[:3])",
        ]
    ),
    case("np.nan_to_num(h, nan=s, posinf=2.0, neginf=-3), np.nan_to_num(z), np.nan_to_num(i)", h=HOLES),
    case("np.isposinf(h), np.isneginf(h), np.isclose(h, h, equal_nan=True), np.array_equal(h, h, True)", h=HOLES),
    case("np.fmax(h, x), np.fmin(x, h)", h=np.array([0.3, np.nan, 0.1, np.nan])),
]
