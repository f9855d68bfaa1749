"""Noticing a jump or a kink that could not be laid open, as in a `while_loop`, a custom rule or a wide network.

The solution is right across such a *flaw*, since the steps shrink there. But a first derivative would lack the term for
the time of a jump, a second that for the time of a kink, and so on. So each step is searched for jumps of the function
and of its derivatives, by values alone: over ever shorter stretches a smooth function's fourth difference vanishes, and
that across a jump does not.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from staticad import func
from staticad.control import while_loop
from staticad.scipy._solving import finite_or_zero, fixed

_NODES = np.linspace(0, 1, 5)
_MIDDLES = (_NODES[1:] + _NODES[:-1]) / 2
_SHORTEST = 2.0**-44  # Of the step.
_MOST_FADING = 64  # Of a difference. Where a jump lies among the samples changes it by a factor of three.


class Flaws(NamedTuple):
    """Orders of the solution's derivatives. Only `suited` steers the steps, so the rest is computed only if read."""

    sound: Any  # The highest that no jump has spoiled so far.
    suited: Any  # The highest that the steps have suited.
    searched: Any  # The highest for which jumps are looked for.

    @property
    def unspoiled(self) -> Any:
        return np.minimum(self.sound, self.suited)

    @property
    def trusted(self) -> Any:
        return np.minimum(self.unspoiled, self.searched)


class _Stretch(NamedTuple):
    start: Any
    width: Any
    samples: Any
    is_rough: Any
    has_jump: Any


def _differences(samples: Any) -> Any:
    """An end that has fallen on a pole counts as its neighbour, whose growth then shows the pole."""
    first, last = (np.where(np.isfinite(samples[i]), samples[i], samples[j]) for i, j in ((0, 1), (-1, -2)))
    return abs(np.diff(np.concatenate([first[None], samples[1:-1], last[None]]), 4, axis=0))


def _has_gap(samples: Any) -> Any:
    """Whether one has fallen on the very jump, where `v / norm(v)` is NaN."""
    is_finite = np.isfinite(samples)
    return (is_finite[0] & is_finite[-1] & ~is_finite).any()


def has_jump(values_at: Callable[[Any], Any], share: Any, scale: Any, is_wanted: Any) -> Any:
    """Whether a function of the unit interval jumps by more than a `share` of its own size plus the `scale`.

    Smaller jumps are taken for the noise of an iteration inside it. Unless `is_wanted`, the answer is no.
    """

    def sampled(points: Any) -> Any:
        return fixed(func.vmap(values_at)(points))

    first = sampled(_NODES)
    least = fixed(np.maximum(share * (abs(first[1:-1]).max(axis=0) + scale), _differences(first)[0] / _MOST_FADING))

    def excesses(samples: Any) -> Any:
        return finite_or_zero(_differences(samples) / least).max(axis=1)

    def halved(stretch: _Stretch) -> list[_Stretch]:
        start, width, samples, *_ = stretch
        pairs = np.stack([samples[:-1], sampled(start + width * _MIDDLES)], axis=1)
        finer = np.concatenate([pairs.reshape(-1, samples.shape[1]), samples[-1:]])
        each = excesses(finer)
        worst, is_rough = each.argmax(), each.max() > 1
        is_found = _has_gap(finer) | (is_rough & (width < _SHORTEST))
        return [_Stretch(start + worst * width / 8, width / 2, finer[worst + np.arange(5)], is_rough, is_found)]

    whole = _Stretch(
        np.float64(0), np.float64(1), first, is_wanted & (excesses(first)[0] > 1), is_wanted & _has_gap(first)
    )
    return while_loop(lambda stretch: stretch.is_rough & ~stretch.has_jump, halved, [whole])[0].has_jump
