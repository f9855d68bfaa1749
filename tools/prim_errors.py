"""Print how far every op is from its primitives, over the tests' matrix: `python -m tools.prim_errors`."""

import argparse
import itertools
import sys
from pathlib import Path

from staticad.testing import compare_prim

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from helpers import EXACT, MATRIX, TARGETS, is_checked
from op_cases import CASES


def largest_errors(op, dtype, place, engine):
    """At orders 0, 1 and 2, over the op's rows and the modes. None where the op has no derivative."""
    by_order = [[], [], []]
    for case in CASES:
        if case.op == op:
            arrays = [array.astype(dtype) for array in case.arrays]
            for name, error in compare_prim(case.call, arrays, tolerances=EXACT, place=place, engine=engine).items():
                by_order[0 if name == "value" else len(name.split(" over "))].append(error)
    return [max(errors, default=None) for errors in by_order]


def main(argv=None):
    """Returns the exit status, which is 1 if an error is beyond `configs/exact.toml`."""
    known = sorted({case.op for case in CASES})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=known, default=known, metavar="OP", help="just these ops")
    ops, status = parser.parse_args(argv).only, 0
    print("| Op | Dtype | Place | Engine | Value | First order | Second order |\n|---|---|---|---|---|---|---|")
    for op, dtype, (place, engine) in itertools.product(ops, MATRIX["dtypes"], TARGETS):
        if not is_checked(2, dtype, engine, prim=True):
            continue
        try:
            cells = ["-" if error is None else f"{error:.2g}" for error in largest_errors(op, dtype, place, engine)]
        except AssertionError as failure:
            cells, status = [f"FAILED: {failure}", "", ""], 1
        print("|", " | ".join([op, dtype, type(place).__name__, engine, *cells]), "|", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
