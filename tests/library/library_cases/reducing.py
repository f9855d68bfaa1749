import numpy as np

from library_cases import ARRAYS, case, cases

HOLED = np.where([[0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 0, 0]], np.nan, ARRAYS["R"])
METHODS = [
    ("linear", "lower", "higher", "nearest", "midpoint"),
    ("inverted_cdf", "averaged_inverted_cdf", "closest_observation", "interpolated_inverted_cdf"),
    ("hazen", "weibull", "median_unbiased", "normal_unbiased"),
]

CASES = [
    *cases("""
        np.sum(T), np.sum(T, (0, -1), keepdims=True), np.sum(Z, 1, where=b, initial=s), np.sum(b), np.sum(R, ())
        np.prod(R, 1), np.prod(z, where=b, initial=2), np.prod(i + 1), np.sum(R, 0, out=2 * x), np.sum(x, dtype=float)
        np.max(T, (0, 2)), np.min(R, keepdims=True, where=True)
        np.amax(R, 1, where=b, initial=s), np.amin(R[:0], 0, initial=s)
        np.ptp(R, 1), np.argmax(R), np.argmin(R, 0, keepdims=True), np.count_nonzero(R * b, 0), np.count_nonzero(z)
        np.all(R > 0, 0), np.any(R > 1, 1, where=b), np.all(i, where=~b, keepdims=True), np.any(z)
        np.mean(T, 1), np.mean(Z, 1, where=b, keepdims=True), np.mean(i), np.mean(i, where=b)
        np.var(T, (0, 2), ddof=1), np.var(Z, 1, where=b), np.var(R, correction=1.5)
        np.var(R, 0, mean=x[None]), np.var(i)
        np.std(R), np.std(Z, 0, ddof=2, keepdims=True), np.std(R, 1, where=b, ddof=1)
        np.cumsum(R), np.cumsum(b), np.cumprod(Z, 1), np.cumulative_prod(x, include_initial=True)
        np.cumulative_sum(R, axis=-1, include_initial=True), np.cumulative_sum(i)
        np.average(R, 1, x), np.average(R, returned=True), np.average(T, (2, 1), R.T**2, True, keepdims=True)
        np.cov(R), np.cov(x, y, bias=True), np.cov(R, rowvar=False, ddof=2), np.cov(Z), np.cov(z)
        np.cov(R, ddof=2, fweights=i + 1, aweights=x), np.corrcoef(R), np.corrcoef(x, y), np.corrcoef(Z, rowvar=False)
        np.median(w), np.median(T, (0, 2), keepdims=True), np.median(R, 1), np.median(i), np.median(z)
        np.quantile(w, s), np.quantile(T, 0.3, (0, 1), keepdims=True)
        np.quantile(R, x.reshape(2, 2), 1), np.quantile(i, 1.0)
        np.sort(R), np.sort(R, None), np.sort(Z, 0), np.argsort(R, 0), np.argsort(i, kind="stable"), np.sort_complex(v)
        np.lexsort((v, i, b)), np.lexsort(R > 0), np.partition(w, 2)[2], np.argpartition(R, [1, 2])[:, 1:3]
        np.searchsorted(x, R), np.searchsorted(i, i, "right", np.argsort(i)), np.searchsorted(onp.arange(-9, 9) / 8, T)
        np.isin(i, [0, 3]), np.isin(i, onp.arange(50) * 3, invert=True), np.isin(z, z[1:3])
        np.digitize(R, x), np.digitize(y, x[::-1], True), np.bincount(i, minlength=5), np.bincount([0, 3, 3, 1], x)
        np.histogram(w, 3), np.histogram(w, [-1, 0, 0.5, 1], weights=w**2, density=True), np.histogram_bin_edges(w, 2)
        np.histogram(onp.arange(7.0), 3, (1, 5), weights=w), np.histogram(w, x)
        np.histogram2d(x, y, (2, 3), [(0, 1), (0.1, 1)], weights=v), np.histogramdd(R.T, [[-2, 0, 2]] * 3, density=True)
    """),
    *cases("np.percentile(R, [10, 100], 0, keepdims=True)", widens=True),
    *(
        case(f"[np.quantile(R, [0, 0.125, 0.25, 0.4, 0.5, 0.9, 1], 1, method=name) for name in {names}]", widens=True)
        for names in METHODS
    ),
    *cases(
        """
        np.nansum(N, 0), np.nanprod(N, 1, initial=2), np.nancumsum(N, 1), np.nancumprod(N), np.nanmean(N, 1, where=b)
        np.nanvar(N, 1, ddof=1), np.nanstd(N, keepdims=True), np.nanmax(N, 1), np.nanmin(N, 0, initial=0.0)
        np.nanargmax(N, 1), np.nanargmin(N), np.nanmedian(N, 1), np.nanquantile(N, s, 0), np.nanpercentile(N, 35)
        """,
        N=HOLED,
    ),
]
