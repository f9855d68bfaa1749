"""Turning what an engine returns into what was asked for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from staticad.engines import Runner, off_gpu
from staticad.frontend.sparse import matrix_maker
from staticad.ir import Array, Node


def with_matrices(runner: Runner, outputs: Sequence[Node]) -> Runner:
    """`runner`, giving a SciPy matrix for each of `outputs` that is sparse."""
    makers = {i: maker for i, y in enumerate(outputs) if (maker := matrix_maker(y))}

    def run(arrays: Sequence[Array]) -> list[Any]:
        results = runner(arrays)
        for i, maker in makers.items():
            results[i] = maker(off_gpu(results[i]))
        return results

    return run if makers else runner
