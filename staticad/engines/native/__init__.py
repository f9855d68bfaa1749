"""The native engine: loop kernels written as LLVM vector code, and run on a pool of threads."""

from staticad.engines.native.engine import NativeEngine
