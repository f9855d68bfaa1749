"""What the compiler's tests share: a program's schedule, had only once its results are known to be right."""

from engines.test_native import assert_engines_agree, schedule_of
from helpers import build, feed

import staticad as sd
from staticad.compiler.kernels import Call, all_steps
from staticad.compiler.summary import kind_of


def checked_schedule(function, *arrays, rows=None, executor=None):
    """With `rows`, the first axis is open, and is fed at each of those lengths."""
    program, outputs = build(function, *arrays, any_batch=rows is not None)
    for given in [arrays] if rows is None else ([x[:n] for x in arrays] for n in rows):
        assert_engines_agree(executor or sd.Executor(engine="native"), program, feed(*given), outputs)
    return schedule_of(outputs)


def steps_in(parent, kind):
    """At any depth, in a schedule, a region or a loop."""
    return [step for step in all_steps(parent.steps) if isinstance(step, kind)]


def kinds_in(parent):
    return [kind_of(call) for call in steps_in(parent, Call)]
