"""The robot arm's Jacobians as C source, ours and CasADi's. Both get one compiler and its flags, and one loop in C."""

import subprocess
import time
from pathlib import Path

import numpy as np

import staticad as sd
from tools.bench.libraries import with_staticad
from tools.bench.race import agree
from tools.bench.workloads.robots import LINKS, Arm

DYNAMICS = {"inverse": Arm.torques, "forward": Arm.accelerations}
_TURNS = 12  # The two are close, so they take turns on a noisy machine.
_CALLS = {
    "staticad": """
        #include "model.h"
        static char room[MODEL_WORKSPACE_BYTES] __attribute__((aligned(64)));
        #define CALL model((const void *[]){x}, (void *[]){y}, NULL, room)
    """,
    "casadi": """
        int model(const double **inputs, double **outputs, long long *integers, double *reals, int memory);
        static double room[1 << 16];
        #define CALL model((const double *[]){x}, (double *[]){y}, NULL, room, 0)
    """,
}
_MAIN = """
    #include <stdio.h>
    #include <time.h>
    int main(void) {
      double x[3 * LINKS], y[3 * LINKS * LINKS], best = 1;
      for (int i = 0; i < 3 * LINKS; ++i) x[i] = (i * 7 % 11 - 5) / 4.3;
      for (int round = 0; round < 20; ++round) {
        const clock_t start = clock();
        for (int i = 0; i < 2000; ++i) if (CALL) return 1;
        const double each = (double)(clock() - start) / CLOCKS_PER_SEC / 2000;
        if (each < best) best = each;
      }
      printf("%g", best);
      for (int i = 0; i < 3 * LINKS * LINKS; ++i) printf(" %.17g", y[i]);
    }
"""


def _function(dynamics, lib):
    arm = Arm(lib)
    return lambda x: DYNAMICS[dynamics](arm, x[:LINKS], x[LINKS : 2 * LINKS], x[2 * LINKS :])


def _export_ours(dynamics):
    function = _function(dynamics, with_staticad.Library(None, "float64"))
    with sd.program_guard(sd.Program()):
        state = sd.data("state", [3 * LINKS], "float64")
        sd.static.export_c("model", state, sd.func.jacfwd(function)(state))


def _export_theirs(dynamics):
    from tools.bench.libraries import with_casadi

    lib = with_casadi.Library(None, "float64")
    state = lib.SX.sym("state", 3 * LINKS)
    jacobian = lib.densify(lib.jacobian(_function(dynamics, lib)(state), state).T)
    lib.Function("model", [state], [jacobian], {"cse": True}).generate("model.c")


def times(dynamics, optimization):
    """For us and then CasADi: the seconds of a call, and of compiling. None if the results differ."""
    compiling, calls, results = {}, {name: [] for name in _CALLS}, {}
    for name, export in (("staticad", _export_ours), ("casadi", _export_theirs)):
        export(dynamics)
        Path("main.c").write_text(f"#define LINKS {LINKS}\n{_CALLS[name]}{_MAIN}")
        start = time.perf_counter()
        subprocess.run(["cc", optimization, "-march=native", "main.c", "model.c", "-o", name, "-lm"], check=True)
        compiling[name] = time.perf_counter() - start
    for name in [*_CALLS] * _TURNS:
        call, *values = map(float, subprocess.run([f"./{name}"], check=True, stdout=subprocess.PIPE).stdout.split())
        calls[name].append(call)
        results[name] = [np.array(values)]
    return [(min(calls[name]), compiling[name]) for name in _CALLS] if agree(*results.values()) else None
