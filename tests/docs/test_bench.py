"""The benchmark's runner works with staticad alone, and hides nothing that goes wrong."""

import math
import re
import time

import numpy as np
import pytest

from tools.bench import libraries, race, runner
from tools.bench.isolation import Failure, apart
from tools.bench.race import Timing


def table_rows(output):
    return [line[2:-2].split(" | ") for line in output.splitlines() if line.startswith("| `")]


@pytest.fixture
def outcomes(monkeypatch):
    """By contender, a function of the workload's name and scale, in place of its process."""
    found = {}
    monkeypatch.setattr(race, "apart", lambda _, name, who, scale, *rest, timeout: found[who](name, scale))
    monkeypatch.setattr(libraries, "lacking", lambda who: None if who in found else libraries.library_of(who))
    monkeypatch.setattr(runner, "setting", lambda options: "")
    return found


def taking(first, call, result=1.0):
    return lambda name, scale: (Timing(first, call * scale), [np.array(result)])


def test_a_tiny_workload_runs_without_peers(capsys):
    assert runner.main(["solver", "--seconds=0", "--peers"]) == 0
    [[label, call, peer, _, speed_up, first, _]] = table_rows(capsys.readouterr().out)
    assert label.startswith("`solver`")
    assert re.fullmatch(r"[\d.]+ [um]?s", call) and re.fullmatch(r"[\d.]+ [um]?s", first)
    assert peer == speed_up == ""


def test_the_table_has_the_fastest_peer_and_the_mean(outcomes, capsys):
    outcomes |= {"staticad": taking(0.5, 2e-6), "jax": taking(0.25, 16e-6), "casadi:C": taking(3, 4e-6)}
    assert runner.main(["nuts_schools", "saddle", "--rounds=2"]) == 0
    output = capsys.readouterr().out
    assert [row[1:] for row in table_rows(output)] == [
        ["2 us", "CasADi, C", "4 us", "2.00", "500 ms", "250 ms"],
        ["2 us", "JAX", "16 us", "8.00", "500 ms", "250 ms"],
    ]
    assert "over 2 of 2 workloads: 4.00" in output
    assert "Not installed, so left out: casadi." in output


def failing(name, scale):
    raise Failure("ValueError: no such axis", "the whole traceback")


@pytest.mark.parametrize(
    ("peer", "reason", "log"),
    [
        (failing, "ValueError: no such axis", "the whole traceback"),
        (taking(1, 1, result=1.000001), "not that of staticad", ""),
        (taking(1, 1, result=np.nan), "not finite", ""),
    ],
)
def test_a_peer_that_fails_or_disagrees_is_shown_and_gives_no_speed_up(peer, reason, log, outcomes, capsys):
    outcomes |= {"staticad": taking(1, 1), "jax": peer, "casadi": taking(1, 2)}
    assert runner.main(["solver"]) == 1
    output, progress = capsys.readouterr()
    assert table_rows(output)[0][4] == "see below"
    assert re.search(f"`solver` by JAX: .*{reason}", output) and log in progress
    assert "Geometric mean" not in output


def test_times_gives_the_ratio_for_each_scalable_workload(outcomes, capsys):
    outcomes["staticad"] = taking(1, 1e-3)
    assert runner.main(["lse", "saddle", "--times=10"]) == 0
    output = capsys.readouterr().out
    assert [row[1:] for row in table_rows(output)] == [["1 ms", "10 ms", "10.0"]]
    assert "left out: `saddle`" in output


def test_a_process_reports_its_error_and_its_time_limit():
    with pytest.raises(Failure, match="ValueError") as raised:
        apart(math.sqrt, -1)
    assert "Traceback" in raised.value.log
    with pytest.raises(Failure, match=r"no result in 0\.1 s"):
        apart(time.sleep, 100, timeout=0.1)
