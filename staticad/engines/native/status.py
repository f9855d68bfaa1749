"""How a run that cannot go on says so: by the word at the start of its workspace, and by polling for Ctrl-C."""

from __future__ import annotations

from collections.abc import Sequence

from staticad import prims
from staticad.engines.native.assembly import I32, I64, VOID, Index, Value
from staticad.ir import Node
from staticad.transforms.control import TapeFull

CALLBACK_FAILED, INTERRUPTED = -1, -2
_FUEL = 8  # The offset of the work that loops may still do before they next look for a signal.
_WORK_BETWEEN_POLLS = 1 << 23


def of_check(check: prims.Check) -> int:
    return 1 + prims.CHECKS.index(check)


def of_tape(number: int) -> int:
    return 1 + len(prims.CHECKS) + number


def error(status: int, tapes: Sequence[str], checks: Sequence[Node]) -> Exception:
    """For a positive `status`."""
    return prims.CHECKS[status - 1].failure(checks) if status < of_tape(0) else TapeFull(tapes[status - of_tape(0)])


def clear(status: Value) -> None:
    status.store(status.f.constant(I32, 0))
    status.at(_FUEL).store(status.f.index(_WORK_BETWEEN_POLLS))


def is_clear(status: Value) -> Value:
    return status.load(I32).equals(0)


def report(status: Value, code: int, failed: Value) -> None:
    """The first failure stands: later ones may only follow from it."""
    f = status.f

    def store() -> None:
        f.emit(I32, f"cmpxchg {status}, i32 0, i32 {code} monotonic monotonic")

    f.when(failed, store)


def spend(status: Value, work: Index) -> None:
    """Let Python's signal handlers run now and then. What they raise waits on the thread until the run returns."""
    f, fuel = status.f, status.at(_FUEL)
    left = fuel.load(I64) - work

    def poll() -> list[Value]:
        held = f.call("PyGILState_Ensure", I32, [])
        raised = f.call("PyErr_CheckSignals", I32, []).differs(0)
        f.call("PyGILState_Release", VOID, [held])
        f.when(raised, lambda: status.store(f.constant(I32, INTERRUPTED)))
        return [f.index(_WORK_BETWEEN_POLLS)]

    fuel.store(f.when((left < 0) & is_clear(status), poll, [left])[0])
