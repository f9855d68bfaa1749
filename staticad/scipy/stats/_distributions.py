"""SciPy's distribution objects, frozen or not, whose methods take traced values if their family is built."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from scipy import stats

from staticad.frontend.protocols import library
from staticad.numpy._known import computed
from staticad.numpy._mirror import Either, is_traced
from staticad.scipy._classes import mirrored_class, named_mirror

# From the name of a distribution to its law: a function of its parameters, whose result has the built methods.
LAWS: dict[str, Callable[..., Any]] = {}
NOT_BUILT = "it is not built for traced values; write it with staticad.scipy.special, or call it through static.py_func"
_OF_A_POINT = ("pdf", "logpdf", "pmf", "logpmf", "cdf", "logcdf", "sf", "logsf", "ppf", "isf", "interval")


class _StandIn:
    """SciPy's own functions take it for the object that it stands for."""

    _theirs: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self if self._theirs is None else self._theirs)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._theirs, name, value)

    def __dir__(self) -> list[str]:
        return dir(self._theirs)


class Distribution(_StandIn):
    _name: str

    def __init__(self, name: str) -> None:
        theirs = getattr(stats, name)
        vars(self).update(_name=name, _theirs=theirs, __doc__=theirs.__doc__)

    def __repr__(self) -> str:
        return f"<staticad's {self._name}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _named, (self._name,)

    def __call__(self, *args: Any, **kwargs: Any) -> Frozen:
        return Frozen(self, args, kwargs)

    freeze = __call__

    def __getattr__(self, name: str) -> Any:
        theirs = getattr(self._theirs, name)
        if name.startswith("_") or not callable(theirs):
            return theirs
        body = functools.partial(self._evaluate, name) if self._name in LAWS else None
        return vars(self).setdefault(name, named_mirror(f"{self._name}.{name}", theirs, body))

    def _evaluate(self, name: str, /, *args: Either, **kwargs: Either) -> Any:
        law = LAWS[self._name]
        if not hasattr(getattr(law, "func", law), name):
            raise TypeError(NOT_BUILT)
        if name not in _OF_A_POINT:
            return getattr(law(*args, **kwargs), name)()
        point_name = next(iter(inspect.signature(getattr(self._theirs, name)).parameters))
        if not args and point_name not in kwargs:
            raise TypeError(f"the argument {point_name} is missing")
        point = args[0] if args else kwargs.pop(point_name)
        return getattr(law(*args[1:], **kwargs), name)(point)


class Frozen(_StandIn):
    """It has SciPy's frozen distribution, unless a parameter is traced."""

    dist: Distribution
    args: tuple[Any, ...]
    kwds: dict[str, Any]

    def __init__(self, dist: Distribution, args: tuple[Any, ...], kwds: dict[str, Any]) -> None:
        theirs = None if is_traced(args, list(kwds.values())) else computed(dist._theirs, args, kwds)
        vars(self).update(dist=dist, args=args, kwds=kwds, _theirs=theirs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Frozen, (self.dist, self.args, self.kwds), {"_theirs": self._theirs}

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.dist, name, None) if self._theirs is None else getattr(self._theirs, name)
        if self._theirs is None and not callable(attribute):
            raise AttributeError(f"a distribution with traced parameters has no attribute {name!r}")
        return functools.partial(self._call, name) if callable(attribute) and not name.startswith("_") else attribute

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if self._theirs is not None and not is_traced(args, list(kwargs.values())):
            return computed(getattr(self._theirs, name), args, kwargs)
        if name in _OF_A_POINT and not args:
            args, kwargs = tuple(kwargs.values()), {}
        parameters = {key: value for key, value in self.kwds.items() if key != "seed"}
        return getattr(self.dist, name)(*args, *self.args, **kwargs, **parameters)


def _named(name: str) -> Any:
    return getattr(library("scipy.stats"), name)


def mirrored_object(name: str, theirs: Any) -> Any:
    """For a name of `scipy.stats` that is no function."""
    if theirs is stats.gaussian_kde:
        return mirrored_class(theirs, "staticad.scipy.stats")
    return Distribution(name) if hasattr(theirs, "rvs") and not inspect.isclass(theirs) else theirs
