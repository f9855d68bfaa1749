"""Random functions in NumPy's style, as text. Each line is tried on plain arrays first, and kept only if it works."""

import copy
import re
import warnings

import numpy as np

SUPPORTED = [np.dtype(name) for name in ("float32", "float64", "int32", "int64", "bool")]
PARAMETERS = ["x", "y", "s", "k", "j", "m", "h", "n", "d"]

UNARY = """-{a}; abs({a}); +{a}; ~{a}; np.sin({a}); np.tanh({a}); np.sqrt(abs({a})); np.floor({a}); np.rint({a})
np.square({a}); np.sign({a}); np.isfinite({a}); {a} ** 2; {a}.copy(); {a}.astype({dtype}); {a}.round(1)
{a}.clip({number}, 2); {a}.sum({reduced}); {a}.prod({reduced}); {a}.mean({reduced}); {a}.std({reduced})
{a}.var({reduced}); {a}.var(ddof=1); {a}.std(0, ddof=2); {a}.max({reduced}); {a}.min({reduced}); {a}.any({reduced})
{a}.all({reduced}); {a}.argmax({axis}); {a}.argmin({axis}); {a}.cumsum({axis}); {a}.cumprod({axis}); {a}.trace()
{a}.argsort({axis}, kind="stable"); np.sort({a}, {axis}); np.sum({a}, {axis}); np.std({a}); np.mean({a}, {reduced})
{a}.flatten(); {a}.flatten("F"); {a}.take([1, 0], {axis}); {a}.repeat(2, {axis}); {a}[[1, 0]]; k[j[0] % 2]
{a}[np.arange(len({a})) != 1]; len({a}); {a}.size; sum({a}); {a}.sum(()); {a}[:, [0, 0]]"""
VIEWS = """{a}; {a}[{index}]; {a}[{index}]; {a}.T; {a}.ravel(); {a}.reshape(-1); {a}.reshape((1,) + {a}.shape)
{a}.reshape({a}.shape[::-1]); {a}.squeeze(); {a}.swapaxes(0, -1); {a}.transpose(); {a}.diagonal(); np.flip({a})"""
BINARY = """{a} + {b}; {a} - {b}; {a} * {b}; {a} / {b}; {a} // {b}; {a} % {b}; {a} ** {b}; {a} @ {b}; {a}.dot({b})
{a} < {b}; {a} >= {b}; {a} == {b}; {a} & {b}; {a} | {b}; np.maximum({a}, {b}); np.hypot({a}, {b}); np.add({a}, {b})"""
WRITES = """{a}[{index}] = {b}; {a}[{index}] += {b}; {a}[0][{index}] = {b}; {a} += {b}; {a} *= {b}; {a} -= {b}
{a}[{a} > 0] = {number}; {a}[..., m[: {a}.shape[-1]]] = {number}; {a}[[1, 0]] = {b}; {a}.fill({number}); {a}.sort()
add_to({a}, {b}); d["p"] = d["q"] * {number}; d[{key}] = {a}"""
CHOICES = {
    "dtype": ["'float32'", "float", "np.int32", "int", "bool"],
    "number": ["2", "-3", "0.5", "-1.25", "True"],
    "axis": ["None", "0", "-1"],
    "reduced": ["axis=None", "axis=0", "axis=-1, keepdims=True", "axis=(0, 1)", "keepdims=True"],
    "index": ["0", "-1", "1:", "::-1", "::2", "None", "...", "0, 1", ":, 0", "..., :2", "n - 2", "1:, None"],
    "key": ["'r'", "'a'"],
}


def add_to(total, term):
    total += term


def arguments(rng):
    """Eighths, so that sums and comparisons of them are exact."""

    def eighths(*shape):
        return rng.integers(-16, 17, shape) / 8

    return [
        eighths(3, 3),
        eighths(2, 3),
        eighths(3).astype("float32"),
        rng.integers(-4, 5, (3, 3)).astype("int32"),
        rng.integers(-4, 5, 3),
        rng.random(3) < 0.5,
        0.75,
        3,
        {"q": eighths(3).astype("float32"), "p": eighths(3)},
    ]


def _templates(text):
    return [template.strip() for template in re.split("[;\n]", text)]


class _Writer:
    """`weak` has the floats that are made only of Python's numbers, booleans and integers."""

    def __init__(self, rng):
        self.rng, self.lines, self.given = rng, [], arguments(rng)
        self.names = [*PARAMETERS[:-1], 'd["p"]', 'd["q"]']
        self.weak = {"h"}

    def _run(self, lines):
        scope = {"np": np, "add_to": add_to, **dict(zip(PARAMETERS, copy.deepcopy(self.given), strict=True))}
        with np.errstate(all="raise"), warnings.catch_warnings(action="error"):
            exec("\n".join(lines), scope)
        return {name: eval(name, scope) for name in [*self.names, "new"] if name != "new" or "new" in scope}

    def _is_precise(self, name, value):
        return np.result_type(value).kind == "f" and name not in self.weak

    def _meets_the_exception(self, operands):
        """NumPy would widen a float32 for the sake of an integer or a weak float, and a trace does not."""
        is_single = any(np.result_type(value) == "float32" for value in operands.values())
        return is_single and any(
            isinstance(value, np.ndarray | np.generic) and value.dtype != bool and not self._is_precise(name, value)
            for name, value in operands.items()
        )

    def try_line(self):
        rng, before = self.rng, self._run(self.lines)
        family = rng.choice([UNARY, VIEWS, BINARY, WRITES], p=[0.3, 0.2, 0.25, 0.25])
        template = str(rng.choice(_templates(family)))
        recent = self.names[-4:] if rng.random() < 0.6 else self.names
        a, b = str(rng.choice(recent)), str(rng.choice(self.names + CHOICES["number"]))
        if family == BINARY and b in self.names and rng.random() < 0.5:
            a, b = b, a
        operands = {name: before[name] for name in ([a, b] if "{b}" in template else [a]) if name in before}
        text = template.format(a=a, b=b, **{name: rng.choice(choices) for name, choices in CHOICES.items()})
        if ".dot" in text and not all(isinstance(before.get(name), np.ndarray) for name in (a, b)):
            return  # It makes an array of a number, and so meets the exception too.
        if self._meets_the_exception(operands) or (family == WRITES and a in self.weak and "{b}" in template):
            return
        try:
            after = self._run([*self.lines, text if family == WRITES else f"new = {text}"])
            arrays = [np.asarray(value) for value in after.values()]
        except Exception:
            return
        if not all(x.dtype in SUPPORTED and x.size and (abs(x.astype(float)) < 1e4).all() for x in arrays):
            return
        if family == WRITES:
            self.lines.append(text)
            return
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        self.names.append(name)
        if "astype" not in text and not any(map(self._is_precise, operands, operands.values())):
            self.weak.add(name)


def random_function(seed, length=16):
    """Its text, the function, and arguments for it. It returns all of its names, and the dict's values in order."""
    writer = _Writer(np.random.default_rng(seed))
    while len(writer.lines) < length:
        writer.try_line()
    lines = [*writer.lines, f"return [{', '.join(writer.names)}, *d.values()]"]
    text = "\n    ".join([f"def f({', '.join(PARAMETERS)}):", *lines])
    scope = {"np": np, "add_to": add_to}
    exec(text, scope)
    return text, scope["f"], writer.given
