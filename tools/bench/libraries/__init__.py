"""Each library behind the same names, so that a workload is written once. Only a contender's own is imported.

A `Library` has a `name`, a `spelling`, array functions and transforms, and ways to turn a function into a Task:

jit       from NumPy arrays to NumPy arrays
resident  the same, but a library that has arrays of its own keeps them between calls, as in a training loop
graph     for a function that differentiates values, by `slope` and `gradients`
"""

import importlib
import importlib.util
import shutil

PEERS = {"jax": "JAX", "casadi": "CasADi", "torch": "PyTorch"}
_PACKAGES = {"jax:folx": "folx", "jax:asdex": "asdex"}
_COMPILERS = {"casadi:C": "cc", "torch:compiled": "c++"}


def library_of(contender):
    return contender.partition(":")[0]


def load(contender, dtype):
    name, _, spelling = contender.partition(":")
    if contender in _PACKAGES:
        importlib.import_module(_PACKAGES[contender])  # Now, so that the first call does not pay for it.
    return importlib.import_module(f"{__name__}.with_{name}").Library(spelling, dtype)


def lacking(contender):
    """What would have to be installed for it to run, or None."""
    for package in filter(None, [library_of(contender), _PACKAGES.get(contender)]):
        if importlib.util.find_spec(package) is None:
            return package
    if contender in _COMPILERS and shutil.which(_COMPILERS[contender]) is None:
        return _COMPILERS[contender]
    return None


def title(contender):
    name, _, spelling = contender.partition(":")
    return f"{PEERS.get(name, name)}, {spelling}" if spelling else PEERS.get(name, name)
