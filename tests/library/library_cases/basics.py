from library_cases import cases

CASES = cases("""
    x * np.ndim(T) * np.shape(T)[1]
    np.where(x > 0.5, x, x**2)
    np.where(i, z, 2.0)
    np.concatenate([x, x**2, onp.ones(2, x.dtype)])
    np.concatenate((R, M), axis=None)
    np.stack([x, z], axis=-1)
    np.broadcast_to(x, (2, 4))
    np.add(x, R), np.subtract(x, z), np.multiply(z, Z), np.divide(z, Z), np.negative(z), np.positive(x)
    np.floor_divide(v, 0.3), np.remainder(v, 0.3), np.power(x, v), np.power(z, Z), np.power(i, 2), np.matmul(Z, z)
    np.maximum(x, y), np.minimum(x, y), np.hypot(x, v), np.logaddexp(x, v), np.arctan2(x, v)
    np.sign(v), np.square(z), np.sqrt(x), np.absolute(v), np.fabs(v), np.reciprocal(z), np.conjugate(z)
    np.trunc(3 * v), np.floor(3 * v), np.ceil(3 * v), np.rint(3 * v)
    np.exp(v), np.expm1(v), np.log(x), np.log2(x), np.log10(x), np.log1p(x)
    np.sin(v), np.cos(v), np.tan(v), np.sinh(v), np.cosh(v), np.tanh(v)
    np.arcsin(x), np.arccos(x), np.arctan(v), np.arcsinh(v), np.arccosh(1 + x), np.arctanh(x)
    np.isnan(z), np.isinf(z), np.isfinite(z), np.equal(i, 2), np.not_equal(z, z[0])
    np.less(x, y), np.less_equal(x, y), np.greater(x, y), np.greater_equal(x, y)
    np.logical_and(b, i), np.logical_or(b, i), np.logical_xor(b, i), np.logical_not(b)
    np.bitwise_and(i, 2), np.bitwise_or(i, 1), np.bitwise_xor(i, 3), np.invert(i)
""")
