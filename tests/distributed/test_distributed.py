"""Real MPI ranks, and the same calls in a process that is alone."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import ROOT, assert_close, mpiexec, random, run

import staticad as sd


def test_two_ranks_agree_with_one_process():
    job = mpiexec("tests/distributed/on_two_ranks.py", "agreement")
    assert (job.returncode, job.stdout.count("agreed")) == (0, 2), job.stderr


@pytest.mark.parametrize(
    ("how", "message"),
    [("exception", "a fault of rank 1"), ("exit", "another rank has exited"), ("mismatch", "different collectives")],
)
def test_a_failure_on_one_rank_ends_the_job(how, message):
    job = mpiexec("tests/distributed/on_two_ranks.py", how)
    assert job.returncode != 0
    assert message in job.stderr


def test_a_process_that_is_alone_is_a_job_of_one():
    def f(x):
        return [sd.distributed.all_gather(x), sd.autograd.grad(sd.distributed.mean(x * x), x)]

    x = random(4)
    gathered, gradient = run(f, x, any_batch=True)
    assert (sd.distributed.get_rank(), sd.distributed.get_world_size()) == (0, 1)
    assert_close(gathered, x[np.newaxis])
    assert_close(gradient, x / 2)


def test_a_process_is_alone_before_mpi_starts_and_after_it_ends():
    code = """if True:
        import mpi4py, staticad
        mpi4py.rc.initialize = False
        from mpi4py import MPI
        for step in MPI.Init, MPI.Finalize, int:
            print(staticad.distributed.get_rank(), staticad.distributed.get_world_size(), end=", ")
            step()
    """
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "0 1, 0 1, 0 1, "
