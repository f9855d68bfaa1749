"""Count the functions of other array libraries that work on traced values: `python -m tools.numpy_coverage`.

A function counts if its namesake in `staticad.numpy` or `staticad.scipy` has a body for traced values. The tests hold
each such body to NumPy or SciPy. JAX and autograd give their own lists of names, and are skipped if not installed.
Functions that take no array, or whose result's shape depends on values, are listed and counted on neither side.
"""

import argparse
import importlib
import inspect

from staticad.numpy._mirror import Mirror

# The functions of version 2024.12.
ARRAY_API = """
    arange asarray empty empty_like eye from_dlpack full full_like linspace meshgrid ones ones_like tril triu zeros
    zeros_like astype can_cast finfo iinfo isdtype result_type abs acos acosh add asin asinh atan atan2 atanh
    bitwise_and bitwise_left_shift bitwise_invert bitwise_or bitwise_right_shift bitwise_xor ceil clip conj copysign
    cos cosh divide equal exp expm1 floor floor_divide greater greater_equal hypot imag isfinite isinf isnan less
    less_equal log log1p log2 log10 logaddexp logical_and logical_not logical_or logical_xor maximum minimum multiply
    negative nextafter not_equal positive pow real reciprocal remainder round sign signbit sin sinh square sqrt subtract
    tan tanh trunc take take_along_axis __array_namespace_info__ matmul matrix_transpose tensordot vecdot
    broadcast_arrays broadcast_to concat expand_dims flip moveaxis permute_dims repeat reshape roll squeeze stack tile
    unstack argmax argmin count_nonzero nonzero searchsorted where unique_all unique_counts unique_inverse unique_values
    argsort sort cumulative_prod cumulative_sum max mean min prod std sum var all any diff
"""
ARRAY_API_LINALG = """
    cholesky cross det diagonal eigh eigvalsh inv matmul matrix_norm matrix_power matrix_rank matrix_transpose outer
    pinv qr slogdet solve svd svdvals tensordot trace vecdot vector_norm
"""
ARRAY_API_FFT = "fft ifft fftn ifftn rfft irfft rfftn irfftn hfft ihfft fftfreq rfftfreq fftshift ifftshift"

SHAPE_DEPENDS_ON_VALUES = """
    argwhere compress extract flatnonzero intersect1d nonzero roots setdiff1d setxor1d trim_zeros union1d unique
    unique_all unique_counts unique_inverse unique_values
"""
TAKE_NO_ARRAY = """
    __array_namespace_info__ arange bartlett bernoulli blackman broadcast_shapes diag_indices empty eye fft.fftfreq
    fft.rfftfreq finfo frombuffer fromfile fromiter frompyfunc fromstring get_printoptions hamming hanning identity
    iinfo indices isdtype issubdtype kaiser load mask_indices ones printoptions promote_types set_printoptions tri
    tril_indices triu_indices zeros
"""
LEFT_OUT = {"the shape depends on values": SHAPE_DEPENDS_ON_VALUES.split(), "takes no array": TAKE_NO_ARRAY.split()}


def array_api():
    extensions = {"": ARRAY_API, "linalg.": ARRAY_API_LINALG, "fft.": ARRAY_API_FFT}
    return [prefix + name for prefix, names in extensions.items() for name in names.split()]


def functions_of(package, submodules=()):
    """By their paths from `package`. Classes, such as dtypes, are no functions."""
    found = {}
    for prefix in ("", *(f"{name}." for name in submodules)):
        module = importlib.import_module(f"{package}.{prefix}".rstrip("."))
        for name, value in vars(module).items():
            if not name.startswith("_") and callable(value) and not inspect.isclass(value):
                found[prefix + name] = value
    return found


def autograd_numpy():
    """Those that it has a derivative for, and that are NumPy's."""
    functions = functions_of("autograd.numpy", ["linalg", "fft"])
    rules = importlib.import_module("autograd.core").primitive_vjps
    differentiable = {name for name, function in functions.items() if function in rules}
    # It writes these with others, or with helpers that have the rules.
    differentiable |= {"array", "append", "concatenate", "stack", "vstack", "hstack", "column_stack", "select"}
    return [name for name in differentiable if namesake("numpy", name) is not None]


def namesake(package, path):
    value = importlib.import_module(package)
    for name in path.split("."):
        value = getattr(value, name, None)
    return value


def is_built(package, path):
    function = namesake(package, path)
    if isinstance(function, Mirror):
        return function.body is not None
    return inspect.isclass(function) and function.__module__.startswith("staticad.")  # Such as `vectorize`.


def report(title, package, names):
    left_out = {reason: sorted(set(names) & set(listed)) for reason, listed in LEFT_OUT.items()}
    counted = set(names).difference(*left_out.values())
    missing = sorted(name for name in counted if not is_built(package, name))
    print(f"{title}: {len(counted) - len(missing)} of {len(counted)} ({1 - len(missing) / len(counted):.1%})")
    for heading, group in {"missing": missing, **{f"left out, {why}": x for why, x in left_out.items()}}.items():
        if group:
            print(f"  {heading} ({len(group)}): {' '.join(group)}")


LIBRARIES = {
    "array API 2024.12": ("staticad.numpy", array_api),
    "autograd.numpy": ("staticad.numpy", autograd_numpy),
    "jax.numpy": ("staticad.numpy", lambda: functions_of("jax.numpy", ["linalg", "fft"])),
    "jax.scipy.special": ("staticad.scipy.special", lambda: functions_of("jax.scipy.special")),
}


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    for title, (package, names) in LIBRARIES.items():
        try:
            listed = names()
        except ModuleNotFoundError as error:
            print(f"{title}: not counted, since {error.name} is not installed")
        else:
            report(title, package, listed)


if __name__ == "__main__":
    main()
