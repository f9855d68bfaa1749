"""Schedules are Paddle's, whether they are stepped in Python or counted in compiled code."""

import math

import numpy as np
import pytest
from helpers import assert_close

import staticad as sd
from staticad import func

lr = sd.optimizer.lr
EPOCHS = 24


def halving(lr, base):
    class Halving(getattr(lr, base)):
        def get_lr(self):
            return self.last_lr / 2 if self.last_epoch % 3 == 2 else self.last_lr

    return Halving(0.4, *([0.5] if base == "ExponentialDecay" else []))


SCHEDULES = [
    "StepDecay(0.3, 3, 0.7)",
    "MultiStepDecay(0.3, [2, 5, 6], 0.7)",
    "PiecewiseDecay([2, 7], [0.1, 0.3, 0.01])",
    "ExponentialDecay(0.3, 0.9)",
    "NaturalExpDecay(0.3, 0.2)",
    "InverseTimeDecay(0.3, 0.2, 4)",
    "PolynomialDecay(0.3, 7, power=0.5)",
    "PolynomialDecay(0.3, 7, 0.01, 2, cycle=True)",
    "LinearLR(0.3, 9, end_factor=0.1)",
    "NoamDecay(16, 5, 2)",
    "LinearWarmup(0.2, 4, 0, 0.3)",
    "LinearWarmup(CosineAnnealingDecay(0.3, 9), 4, 0.01, 0.3)",
    "LinearWarmup(LambdaDecay(0.3, lambda epoch: 1 / (1 + epoch)), 4, 0.01, 0.3)",
    "CosineAnnealingDecay(0.3, 7, 0.01)",
    "CosineAnnealingWarmRestarts(0.3, 5)",
    "CosineAnnealingWarmRestarts(0.3, 1, 3, 0.01)",
    "OneCycleLR(0.3, 23)",
    "OneCycleLR(0.3, 30, 10, 0.01, 0.2, 'linear', True)",
    "CyclicLR(0.1, 0.3, 3)",
    "CyclicLR(0.1, 0.3, 3, 2, 'triangular2')",
    "CyclicLR(0.1, 0.3, 3, 5, 'exp_range', 0.9)",
    "CyclicLR(0.1, 0.3, 2, scale_fn=lambda cycle: math.exp(-cycle))",
    "LambdaDecay(0.3, lambda epoch: 1 if epoch < 5 else math.exp(-epoch / 9))",
    "MultiplicativeDecay(0.3, lambda epoch: 1 - 0.3 / epoch)",
    "halving(lr, 'LRScheduler')",
    "halving(lr, 'ExponentialDecay')",
]


@pytest.fixture(scope="module")
def paddles():
    return pytest.importorskip("paddle").optimizer.lr


def made(text, module=lr):
    return eval(text, vars(module) | {"math": math, "halving": halving, "lr": module})


def stepped(schedule, count=EPOCHS):
    rates = [schedule()]
    for _ in range(count - 1):
        schedule.step()
        rates.append(schedule())
    return rates


def counted(schedule, count=EPOCHS):
    """The rates, as the steps of gradient descent on a slope of -1."""
    optimizer = sd.optimizer.SGD(schedule)

    def step(state, _):
        return optimizer.update(-1.0, state, 0.0)[::-1]

    return func.jit(lambda: sd.scan(step, optimizer.init(0.0), length=count)[1])()


def test_all_of_paddles_are_there(paddles):
    assert set(lr.__all__) == set(paddles.__all__)


@pytest.mark.parametrize("text", SCHEDULES)
def test_rates_are_paddles(text, paddles, tmp_path):
    theirs, first, second = made(text, paddles), made(text), made(text)
    want = stepped(theirs)
    before = stepped(first, 10)
    sd.save(first.state_dict(), tmp_path / "schedule")
    second.set_state_dict(sd.load(tmp_path / "schedule"))
    assert_close(before[:-1] + stepped(second, EPOCHS - 9), want)
    assert second.state_dict().keys() == theirs.state_dict().keys()
    assert_close(counted(made(text)), want)


@pytest.mark.parametrize("text", [text for text in SCHEDULES if not text.startswith("halving")])
def test_a_jump_lands_where_steps_would(text):
    schedule, want = made(text), stepped(made(text))
    first = schedule.last_epoch
    for epoch in (17, 3, 11):
        schedule.step(first + epoch)
        assert schedule() == want[epoch]


def test_a_restart_falls_on_its_very_epoch():
    schedule = lr.CosineAnnealingWarmRestarts(1.0, 7, 3)
    for cycle in range(1, 18):
        start = 7 * (3**cycle - 1) // 2
        schedule.step(start - 1)
        assert schedule() < 0.1
        schedule.step(start)
        assert schedule() == 1


def test_past_the_end_of_one_cycle():
    schedule = lr.OneCycleLR(1.0, 10, anneal_strategy="linear")
    assert_close(counted(schedule, 13)[9:], [1e-4, 0, 1e-4, 1e-4], scale=1)
    with pytest.raises(ValueError, match="has ended"):
        stepped(schedule, 12)


@pytest.mark.parametrize("options", [{}, {"mode": "max", "threshold_mode": "abs", "cooldown": 2, "min_lr": 0.1}])
def test_a_plateau_cuts_the_rate_of_a_compiled_step(options, paddles):
    ours, theirs = (x.ReduceOnPlateau(1.0, factor=0.5, patience=1, threshold=0.1, **options) for x in (lr, paddles))
    optimizer = sd.optimizer.SGD(ours)
    step = func.jit(lambda: optimizer.update(-1.0, optimizer.init(0.0), 0.0)[0])
    for metric in 2 + np.cos(np.arange(20.0)):
        ours.step(np.array([metric])), theirs.step(metric)
        assert step() == theirs() and ours.state_dict() == theirs.state_dict()
    assert ours() < 0.2


def test_a_flat_negative_loss_is_a_plateau():
    schedule = lr.ReduceOnPlateau(1.0, patience=0)
    schedule.step(-5.0), schedule.step(-5.0)
    assert schedule() == 0.1


@pytest.mark.parametrize("text", ["ExponentialDecay(1.0, 0.5)", "LambdaDecay(1.0, lambda epoch: 0.5**epoch)"])
def test_an_update_counts_in_its_state_alone(text, func_engine):
    schedule = made(text)
    optimizer = sd.optimizer.SGD(schedule)
    early = optimizer.init(0.0)
    schedule.step(2)
    states = sd.tree.map(lambda *both: np.stack(both), early, optimizer.init(0.0))
    step = func.jit(func.vmap(lambda state: optimizer.update(-1.0, state, 0.0)))
    for want in (1, 0.5, 0.25):
        rates, states = step(states)
        schedule.step()
        assert_close(rates, [want, want / 4])


def test_a_schedule_can_be_made_in_a_traced_function():
    assert_close(func.jit(lambda: counted(lr.ExponentialDecay(1.0, 0.5), 3))(), [1, 0.5, 0.25])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("MultiStepDecay(0.1, [3, 2])", "must increase"),
        ("PiecewiseDecay([3], [0.1])", "need 2 values"),
        ("CosineAnnealingDecay(0.1, 2.5)", "T_max must be an integer"),
        ("OneCycleLR(0.1, 10, phase_pct=0.6, three_phase=True)", "phase_pct"),
        ("CyclicLR(0.1, 0.2, 3, mode='round')", "'triangular' or"),
        ("LambdaDecay(0.1, 0.5)", "function of the epoch"),
        ("LinearWarmup(ReduceOnPlateau(0.1), 3, 0, 0.1)", "needs a metric"),
        ("ReduceOnPlateau(0.1).step([1, 2])", "one number"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises((TypeError, ValueError), match=words):
        made(text)
