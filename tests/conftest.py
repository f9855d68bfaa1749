import pytest
from helpers import MATRIX
from simulated_gpu.fixtures import gpu, simulated, simulated_engine  # noqa: F401

import staticad as sd
from staticad.engines import get_engine
from staticad.engines.native.engine import NativeEngine
from staticad.engines.native.host import Processor, host_processor
from staticad.ir.checker import check


@pytest.fixture(autouse=True, scope="session")
def check_every_compiled_graph():
    with pytest.MonkeyPatch.context() as patch:
        for engine in map(type, map(get_engine, ("native", "numpy"))):

            def checked(self, graph, compile=engine.compile):
                check(graph)
                return compile(self, graph)

            patch.setattr(engine, "compile", checked)
        yield


@pytest.fixture(autouse=True, scope="session")
def cache_of_its_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STATICAD_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def program():
    """A new Program, under whose guard the test runs."""
    main = sd.Program()
    with sd.program_guard(main, sd.Program()):
        yield main


@pytest.fixture(params=["host", "avx2", "sse2"])
def native_executor(request):
    """The native engine on this processor, and as it would be on older ones with narrower vectors."""
    executor, host = sd.Executor(engine="native"), host_processor()
    if request.param != "host":
        if not host.has(request.param):
            pytest.skip(f"this processor has no {request.param}")
        features = "+sse2,+avx,+avx2,+fma" if request.param == "avx2" else "+sse2"
        executor._engine = NativeEngine(Processor("x86-64", features))
    return executor


@pytest.fixture(params=MATRIX["engines"])
def func_engine(request, monkeypatch):
    """Each engine in turn as the default, which is the one that `func` uses."""
    monkeypatch.setenv("STATICAD_ENGINE", request.param)
