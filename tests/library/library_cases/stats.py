from library_cases import cases, methods

# For each family: its shape parameters, and the methods that are not built.
CONTINUOUS = {
    "norm": ("", ""),
    "t": ("onp.float64(4) + y,", ""),  # SciPy's moments raise an error for float32.
    "cauchy": ("", ""),
    "laplace": ("", ""),
    "logistic": ("", ""),
    "gumbel_l": ("", ""),
    "gumbel_r": ("", ""),
    "gennorm": ("1 + y,", "ppf isf"),
    "skewnorm": ("6 * v,", "ppf isf entropy"),
    "vonmises": ("3 * y,", "cdf sf logcdf logsf ppf isf var"),
    "expon": ("", ""),
    "weibull_min": ("2 * y,", ""),
    "rayleigh": ("", ""),
    "pareto": ("2 + y,", ""),
    "gamma": ("3 * y,", ""),
    "chi2": ("5 * y,", ""),
    "lognorm": ("y,", ""),
    "invgamma": ("2 + y,", ""),
    "halfnorm": ("", ""),
    "halfcauchy": ("", ""),
    "wrapcauchy": ("y,", "cdf sf logcdf logsf ppf isf mean var"),
    "uniform": ("", ""),
    "beta": ("3 * y, 1 + x,", ""),
    "truncnorm": ("-2 * y, 1.5 + v,", "var entropy"),
}
DISCRETE = {
    "bernoulli": ("y,", ""),
    "binom": ("5, y,", "entropy"),
    "betabinom": ("5, y, x,", "cdf sf logcdf logsf entropy"),
    "poisson": ("3 * y,", "entropy"),
    "nbinom": ("3 * x, y,", "entropy"),
    "geom": ("y,", ""),
}
TAILS = ["cdf", "sf", "logcdf", "logsf"]


def _family(name, parameters, unbuilt, points):
    calls = [f"f.{method}({point})" for method, point in points.items() if method not in unbuilt.split()]
    return methods(f"sp.stats.{name}({parameters})", ", ".join(calls), tolerance=1e-11)


_SUMMARIES = dict.fromkeys(["mean", "var", "entropy"], "")
_ON_LINE = dict.fromkeys(["pdf", "logpdf", *TAILS], "2 * v") | {"ppf": "x", "isf": "x"} | _SUMMARIES
_ON_INTEGERS = dict.fromkeys(["pmf", "logpmf", *TAILS], "i") | _SUMMARIES

CASES = [
    *(_family(name, f"{shapes} -s, 2 + s", unbuilt, _ON_LINE) for name, (shapes, unbuilt) in CONTINUOUS.items()),
    *(_family(name, f"{shapes} -1", unbuilt, _ON_INTEGERS) for name, (shapes, unbuilt) in DISCRETE.items()),
    methods("sp.stats.uniform(x, scale=2 + s)", "f.median(), f.std(), f.interval(s), f.pdf(x=1.0)"),
    methods("sp.stats.multivariate_normal(x, S, seed=0)", "f.logpdf(T), f.pdf(v), f.logpdf(M[:1]), f.entropy()"),
    methods("sp.stats.dirichlet(x)", "f.logpdf(y / y.sum()), f.pdf(M[:3] ** 2 / 30), f.mean(), f.var(), f.entropy()"),
    methods("sp.stats.multinomial(7, x / x.sum())", "f.logpmf(i), f.pmf([[7, 0, 0, 0], [1] * 4]), f.mean(), f.cov()"),
    methods("sp.stats.gaussian_kde(w)", "f(x), f.logpdf(50 * x), f.covariance"),
    *cases("""
    sp.stats.norm.logpdf(R, scale=x), sp.stats.expon.cdf(x=s), sp.stats.weibull_min.sf([1, 2], c=s)
    [sp.stats.multivariate_normal.logpdf(v, *given) for given in [(x, y), (x, s), (s, s), (None, S), ()]]
    sp.stats.multivariate_normal(cov=sp.stats.Covariance.from_diagonal([1, 2, 3, 4])).logpdf(R)
    sp.stats.multivariate_t.logpdf(R, x, S, 3 + s), sp.stats.multivariate_t(x, y).pdf(v)
    sp.stats.zscore(R), sp.stats.zscore(T, axis=None, ddof=1), sp.stats.zscore(i)
    sp.stats.sem(R), sp.stats.sem(T, axis=None, ddof=0), sp.stats.sem(R, 1, keepdims=True)
    sp.stats.entropy(x), sp.stats.entropy(R**2, y, base=2, axis=1, keepdims=True), sp.stats.entropy(R**2, axis=None)
    sp.stats.gaussian_kde(R[:2], "silverman", x).evaluate(v[:2]), sp.stats.gaussian_kde(R[:2], s).logpdf(M[:2])
    sp.stats.gaussian_kde([1, 2, 4]).pdf(s)
    """),
]
