"""The CUDA engine's calls of CuPy, NVRTC and cuBLAS. None needs a GPU."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import staticad as sd
from staticad.engines.cuda import cublas, nvrtc
from staticad.engines.cuda.device import Gemm, Matrices
from staticad.engines.cuda.gpu import Gpu
from staticad.engines.cuda.printer import translation_unit


def cupy_with(count):
    return SimpleNamespace(cuda=SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count)))


def no_driver():
    raise RuntimeError("cudaErrorInsufficientDriver")


@pytest.mark.parametrize(
    ("cupy", "message"),
    [
        (None, r'needs CuPy.*pip install "\.\[cuda\]"'),
        (cupy_with(no_driver), "needs an NVIDIA GPU.*InsufficientDriver.*nvidia-smi"),
        (cupy_with(lambda: 1), "GPU 1: CUDA finds 1"),
    ],
)
def test_the_error_says_what_is_missing(cupy, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    with pytest.raises(RuntimeError, match=message):
        Gpu(1)
    assert sd.is_compiled_with_cuda() == ("finds 1" in message)


def test_nvrtc_reports_its_errors_and_leaves_a_newer_gpu_to_the_driver():
    with pytest.raises(RuntimeError, match='"missing" is undefined'):
        nvrtc.compile_for("__global__ void k() { missing(); }", 80)
    assert b".target sm_" in nvrtc.compile_for(translation_unit([]), 990)


def test_compiled_kernels_are_kept_on_disk_by_architecture(monkeypatch, tmp_path):
    monkeypatch.setenv("STATICAD_CACHE_DIR", str(tmp_path))
    source = 'extern "C" __global__ void k() {}'
    first = [nvrtc.cached_for(source, architecture) for architecture in (80, 90)]
    monkeypatch.delattr(nvrtc, "compile_for")
    assert nvrtc.cached_for(source, 80) == first[0] != first[1]


@pytest.mark.parametrize(("asked", "mode"), [("", 0), ("1", 3)])
def test_cublas_gets_its_arguments_in_order_and_tf32_only_if_asked(asked, mode, monkeypatch):
    """The prototypes and the modes are those of `cublas_api.h`."""
    pointer, number, real = ctypes.c_void_p, ctypes.c_int, ctypes.POINTER(ctypes.c_float)
    stack, calls = (pointer, number, ctypes.c_longlong), {}
    prototypes = {
        "cublasCreate_v2": (pointer,),
        "cublasSetMathMode": (pointer, number),
        "cublasSetStream_v2": (pointer, pointer),
        "cublasSetWorkspace_v2": (pointer, pointer, ctypes.c_size_t),
        "cublasSgemmStridedBatched": (pointer, *[number] * 5, real, *stack, *stack, real, *stack, number),
    }

    def recorder(name):
        def record(_, *arguments):
            calls[name] = [x[0] if isinstance(x, real) else x for x in arguments]
            return 0

        return ctypes.CFUNCTYPE(number, *prototypes[name])(record)

    monkeypatch.setenv("STATICAD_TF32", asked)
    monkeypatch.setattr(
        cublas, "library", {"cublas": SimpleNamespace(**{name: recorder(name) for name in prototypes})}.get
    )
    a, b, out = Matrices(1 << 40, 11, 1 << 33, transposed=True), Matrices(2 << 40, 12, 0), Matrices(3 << 40, 13, 90)
    cublas.Handle(4 << 40).gemm(Gemm(np.dtype("float32"), 2, 5, 6, 7, a, b, out), 5 << 40)
    assert list(calls) == list(prototypes)
    assert list(calls.values())[1:] == [
        [mode],
        [5 << 40],
        [4 << 40, cublas.WORKSPACE_BYTES],
        [1, 0, 5, 6, 7, 1.0, *a[:3], *b[:3], 0.0, *out[:3], 2],
    ]
