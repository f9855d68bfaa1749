"""Running compiled functions as plain Python, so that tests can print, count calls and set breakpoints in them."""

from __future__ import annotations

from staticad.func._switches import JIT_IS_OFF, PMAP_IS_OFF, Switch


def fake_jit(enable_patching: bool = True) -> Switch:
    """While it is in force, every `jit` function, whenever it was wrapped, is called as plain Python.

    Use it in a `with` block, as a decorator, or by its `start()` and `stop()`.
    """
    return fake_pmap_and_jit(False, enable_patching)


def fake_pmap(enable_patching: bool = True) -> Switch:
    """Like `fake_jit`: every `pmap` function runs as a `vmap`, traced anew at each call. Collectives still work."""
    return fake_pmap_and_jit(enable_patching, False)


def fake_pmap_and_jit(enable_pmap_patching: bool = True, enable_jit_patching: bool = True) -> Switch:
    """`fake_pmap` and `fake_jit` at once."""
    wanted = {PMAP_IS_OFF: enable_pmap_patching, JIT_IS_OFF: enable_jit_patching}
    return Switch({switch: True for switch, on in wanted.items() if on})
