"""The short way of a call that is like an earlier one: when it must be declined, and that it leaks nothing."""

import contextlib
import functools
import gc
import itertools
import pickle
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import build

import staticad as sd
from staticad.engines import get_engine
from staticad.engines.guards import guards_of
from staticad.func import _jit, jit

X = np.arange(6.0).reshape(2, 3)
both_guards = pytest.mark.parametrize("guards", [guards_of(get_engine(name)) for name in ("native", "numpy")])


class Subclass(np.ndarray):
    pass


def unlike_arrays():
    unaligned = np.zeros(49, np.uint8)[1:].view(float).reshape(2, 3)
    unaligned[:] = X
    dense = [X, X.astype("float32"), X.astype("int64"), X.astype(">f8"), X.reshape(3, 2), X.ravel(), X[None], X[:1]]
    return [*dense, np.asfortranarray(X), X[::-1], unaligned, X.view(Subclass), np.array(2.0), np.float64(2), 2.0, 2]


@both_guards
def test_a_signature_is_shared_only_by_arrays_that_can_run_alike(guards):
    signature = guards.signature
    assert [signature([x]) == signature([X]) for x in unlike_arrays()].count(True) == 1
    assert signature([X + 1]) == signature([pickle.loads(pickle.dumps(X))]) == signature((X,))
    assert len({signature(xs) for xs in [(), (X[0], X), (X, X[0]), (X,), (X, X), (X, 1.0), (X, 1)]}) == 7


@both_guards
def test_a_call_takes_the_first_way_that_holds(guards):
    def way(name, holds):
        return holds, lambda args: [name, *args], tuple

    ways = {
        guards.signature([1]): (way("stale", lambda: False), way("first", lambda: True), way("second", lambda: True)),
        guards.signature([1.0]): (way("stale", lambda: False),),
        guards.signature([]): (way("broken", lambda: 1 / 0),),
        guards.signature([None]): ((lambda: True, lambda args: 1 / 0, tuple),),
    }
    call, held = guards.dispatching(ways, lambda *args, **kwargs: (args, kwargs)), ways[guards.signature([1])]
    references = sys.getrefcount(held)
    assert [call(7), call(7)] == [("first", 7)] * 2
    assert [call(7.0), call("a"), call(7, k=1)] == [((7.0,), {}), (("a",), {}), ((7,), {"k": 1})]
    for args in [], [None]:
        with pytest.raises(ZeroDivisionError):
            call(*args)
    assert sys.getrefcount(held) == references


def test_a_dropped_function_frees_its_constants_without_the_collector():
    table = np.ones(100)
    f, reference = sd.func.jit(functools.partial(sd.multiply, table)), weakref.ref(table)
    assert f(2.0).sum() == f(2.0).sum() == 200
    gc.disable()
    try:
        del f, table
        assert reference() is None
    finally:
        gc.enable()


@both_guards
def test_a_watch_sees_each_kind_of_name_change_or_go(guards):
    class Holder:
        @property
        def late(self):
            raise TimeoutError

    names, holder, items = {"a": X}, Holder(), [X]
    holder.a = X
    reads = [(dict.get, names, "a"), (dict.get, names, "b"), (getattr, holder, "a"), (items.__getitem__, 0)]
    unchanged = guards.watching(list(itertools.starmap(functools.partial, reads)), [X, None, X, X])
    for container, key in [(names, "a"), (vars(holder), "a"), (items, 0)]:
        assert unchanged()
        container[key] = X.copy()
        assert not unchanged()
        del container[key]
        assert not unchanged()
        container.append(X) if container is items else container.update(a=X)
    names["b"] = X
    assert not unchanged()
    with pytest.raises(TimeoutError):
        guards.watching([functools.partial(getattr, holder, "late")], [X])()


def test_a_warm_function_gives_each_argument_its_own_result():
    doubled = jit(lambda x: x + x)
    program, y = build(lambda x: x + x, X)
    compiled = sd.Executor().compile(program, list(program.inputs), [y])
    for x in unlike_arrays() * 3:
        np.testing.assert_array_equal(doubled(x), np.asarray(x + x), strict=True)
        if np.shape(x) == X.shape:
            np.testing.assert_array_equal(compiled(x)[0], np.asarray(x + x, float), strict=True)
        else:
            with pytest.raises(ValueError, match="has shape"):
                compiled(x)
    with pytest.raises(TypeError, match="jit"):
        doubled(2**64)


def test_calls_of_known_kinds_take_the_short_way(monkeypatch):
    rate = float("0.5")
    step = jit(lambda x, t=1.0, mode="": sd.tree.map(lambda a: a * t * rate, x), static_argnames="mode")
    tree = {"b": X, "a": (X[0], None)}
    calls = [
        lambda: step(X),
        lambda: step(X[None])[0],
        lambda: step(X, 1),
        lambda: step(X, t=np.float64(1), mode="x"),
        lambda: step(tree)["b"],
    ]
    for call in calls:
        call()
    rate = float("0.5")  # Another object, so each has to look again, once.
    for call in calls:
        call()
    monkeypatch.setattr(_jit, "trace_for", None)
    for call in calls:
        np.testing.assert_array_equal(call(), X / 2)


def test_a_warm_function_still_heeds_the_mode():
    kinds = []
    doubled = jit(lambda x: kinds.append(type(x)) or x + x)
    doubled(X), doubled(X)
    with sd.func.disable_jit():
        doubled(X)
    assert kinds[1:] == [np.ndarray]
    with sd.program_guard(sd.Program()):
        assert isinstance(doubled(X), sd.static.Variable)
    sd.enable_static()
    assert isinstance(doubled(X), sd.static.Variable)


@pytest.mark.parametrize("make", [lambda x: x, lambda x: (x,), lambda x: [x, x], lambda x: (None, x), lambda x: ()])
def test_a_warm_function_keeps_the_form_of_its_result(make):
    function = jit(lambda x: make(x + 1))
    assert [repr(function(X)) for _ in range(2)] == [repr(make(X + 1))] * 2


def test_runs_inside_runs_and_beside_them_have_workspaces_of_their_own():
    def inner(x):
        return nested(x - 1) if x[0] > 0 else x

    @jit
    def nested(x):
        kept = sd.cumsum(x)
        return sd.static.py_func(inner, x, x) + sd.flip(kept, 0)

    def plain(x):
        return (plain(x - 1) if x[0] > 0 else x) + np.cumsum(x)[::-1]

    starts = [np.arange(20.0, 5000 + 20) + n for n in range(4)]  # Deeper than there are spare workspaces.
    nested(starts[0])
    with ThreadPoolExecutor(4) as threads:
        for got, x in zip(threads.map(nested, starts), starts, strict=True):
            np.testing.assert_array_equal(got, plain(x))


@pytest.mark.parametrize("length", [3, 600_000])
def test_no_run_leaks_whether_it_succeeds_or_fails(length):
    def refuse(i):
        if i < 0:
            raise KeyError
        return i

    table = np.arange(3, dtype="float32")  # NumPy 2.0 itself leaks references to float64, in `ndindex`.
    function = jit(lambda x, i: (sd.cumsum(x) * sd.assign(table)[sd.static.py_func(refuse, i, i)], x.sum()))
    x, indices = np.ones(length, "float32"), [np.array(i) for i in (1, 7, -1)]

    def counts(rounds):
        for i in indices * rounds:
            with contextlib.suppress(IndexError, KeyError):
                function(x, i)
        gc.collect()
        return [sys.getrefcount(thing) for thing in (x, *indices, table, x.dtype, np.ndarray, True, False)]

    tracemalloc.start()
    try:
        counts(3)
        rounds = 200 if length < 10 else 20
        before, held = counts(3), tracemalloc.get_traced_memory()[0]
        assert counts(rounds) == before
        assert tracemalloc.get_traced_memory()[0] - held < 4000
    finally:
        tracemalloc.stop()
