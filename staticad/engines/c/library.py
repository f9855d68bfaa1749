"""The hand-written C that generated code may call. A program gets just the definitions that it uses.

In the `.c` files, empty lines part the definitions. One whose name ends in `_T` serves every type `T`, as `maximum_f32`
or `maximum_i64`. One that ends in `_R`, `_I` or `_B` takes precedence for real numbers, integers or booleans. `U` is
the unsigned twin of `T`, `EPSILON` its precision, and `MATH(exp)` the function of that precision.
"""

from __future__ import annotations

import functools
import re
from importlib import resources

import numpy as np

from staticad.ir import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType

C_TYPES = {FLOAT32: "f32", FLOAT64: "f64", INT32: "i32", INT64: "i64", BOOL: "boolean"}
IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)

_DTYPES = {name: dtype for dtype, name in C_TYPES.items()}
_FAMILIES = {"f": "R", "i": "I", "b": "B"}
_DEFINED = re.compile(r"^(?:#define (\w+)|typedef .* (\w+);|\w[^(\n]*?(\w+)\()", re.MULTILINE)
_COMMENT = re.compile("//.*")


def math_function(name: str, dtype: DType) -> str:
    return f"{name}f" if dtype == FLOAT32 else name


@functools.cache
def _definitions(*files: str) -> dict[str, str]:
    definitions = {}
    for file in files:
        for text in resources.files(__package__).joinpath(file).read_text().strip().split("\n\n"):
            if found := _DEFINED.search(text):
                definitions[found[found.lastindex or 0]] = text
    return definitions


def _definition(name: str, definitions: dict[str, str]) -> str | None:
    stem, _, type = name.rpartition("_")
    if type not in _DTYPES:
        return None if type in ("T", *_FAMILIES.values()) else definitions.get(name)
    dtype = _DTYPES[type]
    text = definitions.get(f"{stem}_{_FAMILIES[dtype.kind]}") or definitions.get(f"{stem}_T")
    if text is None:
        return None
    if dtype.kind == "f":
        text = re.sub(r"MATH\((\w+)\)", lambda found: math_function(found[1], dtype), text)
        text = text.replace("EPSILON", repr(float(np.finfo(dtype).eps)))
    text = re.sub(r"\bU\b(?=\))", f"u{8 * dtype.itemsize}", text)
    return re.sub(r"(?<=_)[TRIB]\b|\bT\b", type, text)


def definitions_for(code: str, *files: str) -> dict[str, str]:
    """Those in `files` that `code` needs, by their names. Each comes after those that it needs in turn."""
    definitions, needed, seen = _definitions(*files), dict[str, str](), set[str]()

    def include(text: str) -> None:
        for name in dict.fromkeys(IDENTIFIER.findall(_COMMENT.sub("", text))):
            if name not in seen:
                seen.add(name)
                if (own := _definition(name, definitions)) is not None:
                    include(own)
                    needed[name] = own

    include(code)
    return needed
