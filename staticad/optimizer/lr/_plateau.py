"""The schedule that watches the loss."""

from __future__ import annotations

from typing import Any

import numpy as np

from staticad.frontend.options import checked, one_of
from staticad.optimizer.lr._scheduler import LRScheduler


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor`, down to `min_lr`, once a metric has not improved for over `patience` epochs.

    To improve is to beat the best so far by `threshold`, which is relative or absolute by `threshold_mode`. After a
    cut it waits for `cooldown` epochs. A cut that would be smaller than `epsilon` is not made.
    """

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        self.mode = one_of("mode", mode.lower(), ("min", "max"))
        self.threshold_mode = one_of("threshold_mode", threshold_mode.lower(), ("rel", "abs"))
        self.factor, self.threshold = checked("factor", factor, 1), checked("threshold", threshold)
        self.min_lr, self.epsilon = checked("min_lr", min_lr), checked("epsilon", epsilon)
        self.patience, self.cooldown = patience, cooldown
        self.best: float | None = None
        self.cooldown_counter = self.num_bad_epochs = 0
        super().__init__(learning_rate, 0, verbose)

    def state_keys(self) -> None:
        """The best metric and the two counts are state too."""
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def get_lr(self) -> float:
        """The present rate."""
        return self.last_lr

    def step(self, metrics: Any, epoch: int | None = None) -> None:  # type: ignore[override]
        """Go on to the next epoch, or to `epoch`, with the one number `metrics`, such as a fetched loss."""
        if np.size(metrics) != 1:
            raise ValueError(f"metrics must be one number, got shape {np.shape(metrics)}; take its mean")
        self._advance(epoch)
        metric = float(np.asarray(metrics).item())
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._is_better(metric):
            self.best, self.num_bad_epochs = metric, 0
        else:
            self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - lower > self.epsilon:
                self._set_rate(lower)

    def _is_better(self, metric: float) -> bool:
        if self.best is None:
            return bool(np.isfinite(metric))
        margin = self.threshold * abs(self.best) if self.threshold_mode == "rel" else self.threshold
        return metric < self.best - margin if self.mode == "min" else metric > self.best + margin
