"""What happens around a compilation: the notice on a terminal, and the garbage collector's rest."""

import contextlib
import gc
import io
import re
import sys
import threading

import numpy as np
import pytest

import staticad as sd
from staticad.runtime import building, code, notice


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.flushed = threading.Event()

    def isatty(self):
        return True

    def flush(self):
        self.flushed.set()


def compile_after(action, monkeypatch):
    compile = building.compile_with_tapes
    code._cache.clear()
    monkeypatch.setenv("STATICAD_CACHE_DIR", "")
    monkeypatch.setattr(building, "compile_with_tapes", lambda *args: action() or compile(*args))
    sd.func.jit(sd.sin)(np.ones(3))


@pytest.mark.parametrize("outcome", ["done", "stopped"])
def test_a_long_compilation_says_so_while_it_lasts(outcome, monkeypatch):
    def wait_for_the_notice():
        assert terminal.flushed.wait(60)
        assert re.fullmatch(r"staticad: compiling for test_waiting.py:\d+ ... ", terminal.getvalue())
        if outcome == "stopped":
            raise TimeoutError

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(notice, "_PATIENCE", 0)
    with contextlib.suppress(TimeoutError):
        compile_after(wait_for_the_notice, monkeypatch)
    assert re.fullmatch(rf"staticad: .* {outcome} after \d+ s\n", terminal.getvalue())


@pytest.mark.parametrize(("stream", "patience"), [(Terminal, 3600), (io.StringIO, 0)])
def test_a_short_one_or_one_without_a_terminal_is_silent(stream, patience, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.setattr(notice, "_PATIENCE", patience)
    threads = set(threading.enumerate())
    compile_after(lambda: None, monkeypatch)
    assert not sys.stderr.getvalue()
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize(("usual", "meanwhile"), [(700, 100_000), (0, 0), (500_000, 500_000)])
def test_the_collector_rests_and_gets_its_settings_back(usual, meanwhile, monkeypatch):
    def fail():
        raise LookupError(gc.get_threshold()[0])

    before = gc.get_threshold()
    gc.set_threshold(usual)
    try:
        with pytest.raises(LookupError, match=f"^{meanwhile}$"):
            compile_after(fail, monkeypatch)
        assert gc.get_threshold() == (usual, *before[1:])
    finally:
        gc.set_threshold(*before)
