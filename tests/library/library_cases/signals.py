from library_cases import cases

_MODES = '("full", "same", "valid")'
_EDGES = '("reflect", "mirror", "nearest", "wrap", "constant")'
_SAMPLED = '("constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap")'

CASES = cases(f"""
    [np.convolve(a, c, mode) for a, c in [(w, v), (v, w), (z, w[:3])] for mode in {_MODES}], np.convolve(s, x)
    [np.correlate(a, c, mode) for a, c in [(w, z), (z, w), (v, x)] for mode in {_MODES}]
    np.convolve(i, i[:3]), np.convolve(b, b), np.convolve(x, [0.25, 0.5, 0.25], "same").astype(x.dtype)
    [sp.signal.convolve(a, c, mode) for a, c in [(Z, R[:, :2]), (R[:2], M)] for mode in {_MODES}]
    [sp.signal.correlate(a, c, mode, "direct") for a, c in [(R[:2], Z), (T, T[:1, :2])] for mode in {_MODES}]
    sp.signal.correlate(w, z, "same", "fft"), sp.signal.convolve(i, i, method="fft"), sp.signal.convolve(s, s)
    [sp.signal.fftconvolve(a, c, mode) for a, c in [(M, R[:2]), (z, w), (R[:1], M)] for mode in {_MODES}]
    sp.signal.fftconvolve(T, R[None, :1], "same", axes=-1), sp.signal.oaconvolve(w, v, "valid")
    [sp.signal.convolve2d(M, R[:, :2], mode, edge) for mode in ("full", "same") for edge in ("fill", "wrap", "symm")]
    [sp.signal.correlate2d(R, Z[:2], mode, edge, 0.5) for mode in ("full", "same") for edge in ("fill", "symm")]
    sp.signal.convolve2d(R, M, "same", "wrap"), sp.signal.correlate2d(R[:2], Z, "valid")
    sp.signal.lfilter(v[:2], x[::-1], w), sp.signal.lfilter(v, s, T, axis=1), sp.signal.lfilter(s, z[:2], v)
    sp.signal.lfilter(v[:3], x[:1:-1], R, 0, M[:2]), sp.signal.lfilter(v[:3], s, w, zi=y[:2])
    sp.signal.detrend(w), sp.signal.detrend(T, 1, "constant"), sp.signal.detrend(Z, 0), sp.signal.detrend(w, bp=[3])
    [sp.ndimage.convolve(M, R[:, :2], mode=edge, cval=0.5) for edge in {_EDGES}]
    sp.ndimage.correlate(R, Z[:2, :3], mode="constant", origin=(-1, 1)), sp.ndimage.convolve(T, R[:2], axes=(0, 2))
    sp.ndimage.correlate1d(R, w, 0), sp.ndimage.convolve1d(Z, v, origin=1), sp.ndimage.convolve1d(w, z, mode="wrap")
    sp.ndimage.gaussian_filter(R, 0.8), sp.ndimage.gaussian_filter(T, (0, 1, 0.5), (0, 1, 2), mode="nearest")
    sp.ndimage.gaussian_filter1d(w, 1.5, order=3, truncate=2), sp.ndimage.gaussian_filter(R, s, (0, 1), radius=2)
    sp.ndimage.uniform_filter(T, (1, 2, 3)), sp.ndimage.uniform_filter1d(w, 4, origin=-1), sp.ndimage.laplace(R)
    [sp.ndimage.map_coordinates(R, 5 * M[:2] + 0.13, order=1, mode=edge, cval=0.5) for edge in {_SAMPLED}]
    [sp.ndimage.map_coordinates(z, 9 * w[None] + 0.03, order=0, mode=edge) for edge in {_SAMPLED}]
""")
