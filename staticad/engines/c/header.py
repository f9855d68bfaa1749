"""The header of exported C, which tells how to call it. The user's text reaches it only checked or escaped."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from staticad.engines.standalone import Standalone, statuses_of
from staticad.ir import Array, Dim, TensorType, sizes

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const consteval
    constexpr constinit const_cast continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator
    or or_eq private protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast std struct switch template this thread_local throw true try typedef typeid typename
    typeof union unsigned using virtual void volatile while xor xor_eq
"""
_MATH = """
    abs acos acosh asin asinh atan atan2 atanh cabs carg cbrt ceil cexp cimag clog conj copysign cos cosh cpow creal
    csqrt drem erf erfc exp exp10 exp2 expm1 fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot ilogb
    isfinite isinf isnan isnormal j0 j1 jn ldexp lgamma llrint llround log log10 log1p log2 logb lrint lround modf nan
    nearbyint nextafter pow remainder remquo rint round scalb scalbn signbit sin sincos sinh sqrt tan tanh tgamma
    trunc y0 y1 yn
"""
_LIBRARY = """
    abort accept access alarm alloca assert atexit atof atoi atol bcopy bind bsearch bzero calloc clock close complex
    connect ctype div errno exit features fenv ffs fork fprintf fputs free fwrite getc getchar gets imaxabs index
    INFINITY isalpha isdigit kill labs limits link linux listen llabs locale main malloc math memchr memcmp memcpy
    memmove memset NAN NULL offsetof open pause pipe poll printf putc putchar puts qsort raise rand random read
    realloc remove rename rewind rindex scanf select send signal SIZE_MAX sleep snprintf socket sprintf srand stat
    stdarg stdbool stddef stdint stdio stdlib strcat strchr strcmp strcpy strdup string strlen strncmp strstr sync
    system time times tolower toupper unix wait write
"""
_RESERVED = {*_KEYWORDS.split(), *_LIBRARY.split(), *(name + end for name in _MATH.split() for end in ("", "f", "l"))}
_SHOWN_TYPES = {
    "float32": "float",
    "float64": "double",
    "int32": "int32_t",
    "int64": "int64_t",
    "bool": "uint8_t",
    "complex64": "float _Complex",
    "complex128": "double _Complex",
}


class Argument(NamedTuple):
    """A sparse matrix is the vector of its values, with the `indptr` and `indices` of its pattern by rows."""

    name: str
    type: TensorType
    pattern: tuple[Array, Array] | None = None


def require_identifier(name: str, taken: Collection[str] = ()) -> None:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(
            f"{name!r} becomes the name of a C function, so it takes a letter and then letters, digits or _"
        )
    if name in _RESERVED or name in taken or name.endswith("_t"):
        raise ValueError(f"C already uses the name {name!r}; choose another, such as '{name}_model'")


def _escaped(text: str) -> str:
    """Nothing is left that could end a comment or join two lines."""
    return re.sub(r"[^\w .,:;()\[\]+=<>'-]", lambda found: f"<U+{ord(found[0]):04X}>", text, flags=re.ASCII)


def _comment(text: str) -> list[str]:
    return [f"// {line}" for line in textwrap.wrap(text, 116)]


def patterns_of(name: str, outputs: Sequence[Argument]) -> Iterator[tuple[str, Array]]:
    """The declaration of each array of a pattern, with its values."""
    for i, output in enumerate(outputs):
        for part, array in zip(("indptr", "indices"), output.pattern or (), strict=False):
            yield f"const int64_t {name}_output{i}_{part}", array.astype(np.int64)


def header(
    name: str, program: Standalone, inputs: Sequence[Argument], outputs: Sequence[Argument], workspace_bytes: Dim
) -> str:
    given = {length: sizes.symbol(f"sizes[{i}]") for i, length in enumerate(program.lengths)}

    def shown(dim: Dim) -> Dim:
        return sizes.substitute(program.settled(dim), given)

    def listed(side: str, arguments: Sequence[Argument]) -> Iterator[str]:
        for i, (own, (shape, dtype), pattern) in enumerate(arguments):
            lengths = "".join(f"[{shown(n)}]" for n in shape)
            line = f"//   {side}[{i}]: {_SHOWN_TYPES[dtype.name]}{lengths}, '{_escaped(own)}'"
            yield line if pattern is None else f"{line}, the values of a CSR matrix of {len(pattern[0]) - 1} rows"

    macro = name.upper()
    needs = dict.fromkeys(f"//   {shown(a)} {'==' if equal else '<='} {shown(b)}" for a, b, equal in program.needs)
    lines = [
        "// Made by staticad. The function allocates nothing and keeps no state. Link it with libm.",
        *("", f"#ifndef {macro}_STATICAD_H", f"#define {macro}_STATICAD_H"),
        *("", "#include <stddef.h>", "#include <stdint.h>"),
        *("", "#ifdef __cplusplus", 'extern "C" {', "#endif"),
        "",
        "// Arrays are dense and row-major. No output may overlap another array.",
        *listed("inputs", inputs),
        *listed("outputs", outputs),
        "// `sizes` has the unknown lengths of the inputs." if given else "// `sizes` is not read, and may be NULL.",
        *(["// They have to meet these conditions:", *needs] if needs else []),
        "// The workspace is aligned to 64 bytes. It need not be cleared, and serves one call at a time.",
        "// The status is 0, or one of the codes below. Then the outputs hold nothing of use.",
        f"int {name}(const void *const *inputs, void *const *outputs, const int64_t *sizes, void *workspace);",
        "",
        "// The bytes of workspace that a call needs, or 0 if the sizes are bad.",
        f"size_t {name}_workspace(const int64_t *sizes);",
    ]
    if isinstance(workspace_bytes, int):
        lines.append(f"#define {macro}_WORKSPACE_BYTES {workspace_bytes}")
    for number, status in statuses_of(program).items():
        places = dict.fromkeys(f"{os.path.basename(file)}, line {line}" for file, line in status.lines)
        where = f" ({'; '.join(places)})" if places else ""
        lines += ["", *_comment(_escaped(status.meaning + where)), f"#define {macro}_{status.name.upper()} ({number})"]
    if patterns := [f"extern {head}[{max(len(array), 1)}];" for head, array in patterns_of(name, outputs)]:
        lines += [
            "",
            "// Row i of a sparse output has the values and the columns from indptr[i] up to indptr[i + 1].",
            *patterns,
        ]
    return "\n".join([*lines, "", "#ifdef __cplusplus", "}", "#endif", "", "#endif", ""])
