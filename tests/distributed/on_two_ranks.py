"""What `test_distributed.py` runs under mpiexec. Each rank compares its results with those of one process."""

import sys

import numpy as np
from mpi4py import MPI

import staticad as sd
from staticad import distributed, func
from staticad.testing import assert_tree_all_close

RANK = distributed.get_rank()
POINTS = np.random.default_rng(0).random((4000, 3))
WEIGHTS = np.array([0.5, -1.0, 2.0])


def share(count, edge):
    return slice(edge, count) if RANK else slice(edge)


def plain_arrays():
    assert distributed.get_world_size() == 2
    own = np.array([1.0 + RANK, np.nan if RANK else 0])
    got = [distributed.all_reduce(own, op) for op in ("sum", "mean", "max", "min")]
    assert_tree_all_close(got, [np.array([x, np.nan]) for x in (3, 1.5, 2, 1)])
    least = np.iinfo(np.int64).min
    assert distributed.all_reduce(np.array([least * RANK, 5 - RANK]), "min").tolist() == [least, 4]
    assert_tree_all_close(distributed.all_gather(np.array([RANK, 7])), np.array([[0, 7], [1, 7]]))
    assert_tree_all_close(distributed.mean(POINTS[share(9, 2)]), POINTS[:9].mean(), rtol=1e-14)


def shards(edge):
    def term(w, x):
        centred = x - func.pmean(x, "i")
        neighbour = func.all_gather(x, "i")[func.axis_index("i") - 1]
        return sd.sum(sd.sin(centred * w) * func.pmax(x * w, "i") + neighbour * x)

    def results(x, comm):
        def loss(w, x):
            return func.pmap(lambda w, x: func.psum(term(w, x), "i"), "i", (None, 0), None, comm=comm)(w, x)

        inside = func.pmap(lambda x: func.psum(func.grad(term)(WEIGHTS, x), "i"), "i", out_axes=None, comm=comm)(x)
        return inside, func.hessian(loss)(WEIGHTS, x), *func.grad(loss, (0, 1))(WEIGHTS, x)

    *shared, by_x = results(POINTS[:5], None)
    assert_tree_all_close(results(POINTS[share(5, edge)], MPI.COMM_WORLD), (*shared, by_x[share(5, edge)]), rtol=1e-11)


def normalization(edge):
    """With frozen parameters too, which the second rank draws differently."""

    def trained(points, mean, *, together):
        sd.seed(RANK * together)
        program = sd.Program()
        with sd.program_guard(program, sd.Program()):
            x = sd.data("x", [None, 3], "float64")
            net = sd.nn.Sequential(sd.nn.Linear(3, 2), sd.nn.BatchNorm1D(2), sd.nn.Tanh())
            net[0].weight.trainable = False
            sd.optimizer.SGD(0.1).minimize(mean((net(x) - x[:, 1:]) ** 2), data_parallel=together)
        for _ in range(2):
            sd.Executor().run(program, {"x": points})
        return net.state_dict()

    alone = trained(POINTS[:7], sd.mean, together=False)
    assert_tree_all_close(trained(POINTS[share(7, edge)], distributed.mean, together=True), alone, atol=1e-7)


def training(edge):
    def trained(points, mean, *, together):
        sd.seed(RANK * together)
        program = sd.Program()
        with sd.program_guard(program, sd.Program()):
            x = sd.data("x", [None, 3], "float64")
            net = sd.nn.Sequential(sd.nn.Linear(3, 20), sd.nn.Tanh(), sd.nn.Linear(20, 1))
            loss = mean((sd.autograd.grad(net(x), x) - x) ** 2) + mean(net(x[:, ::-1]) ** 2)
            _, pairs = sd.optimizer.Adam(0.01).minimize(loss, data_parallel=together)
        executor = sd.Executor()
        steps = [executor.run(program, {"x": points}, [loss, *(g for _, g in pairs)]) for _ in range(3)]
        sd.optimizer.minimize_scipy(loss, executor, {"x": points}, options={"maxiter": 3}, data_parallel=together)
        return steps, net.state_dict()

    sd.set_default_dtype("float64")
    ours = trained(POINTS[share(None, edge)], distributed.mean, together=True)
    assert_tree_all_close(ours, trained(POINTS, sd.mean, together=False), rtol=1e-8, atol=1e-12)


def least_squares(edge):
    def fitted(points, *, together):
        sd.seed(RANK * together)
        with sd.program_guard(sd.Program(), sd.Program()):
            x, net = sd.data("x", [None, 3], "float64"), sd.nn.Linear(3, 2)
            residual = sd.tanh(net(x)) - x[:, :2] ** 2
        sd.optimizer.minimize_least_squares(residual, sd.Executor(), {"x": points}, max_steps=3, data_parallel=together)
        return net.state_dict()

    ours = fitted(POINTS[:40][share(40, edge)], together=True)
    assert_tree_all_close(ours, fitted(POINTS[:40], together=False), rtol=1e-8)


def agreement():
    plain_arrays()
    for edge in (1, 3):
        shards(edge)
    for edge in (2000, 3, 0):
        training(edge)
    for edge in (3, 0):
        least_squares(edge)
    for edge in (2, 0):
        normalization(edge)
    MPI.Finalize()
    assert (distributed.get_rank(), distributed.get_world_size()) == (RANK, 2)
    with np.testing.assert_raises_regex(RuntimeError, "MPI is not running"):
        distributed.all_reduce(np.ones(2))
    print("agreed")


def failure(how):
    if RANK == 1 and how != "mismatch":
        sys.exit(3) if how == "exit" else {}["a fault of rank 1"]
    distributed.all_reduce(np.ones(2 + RANK))


if __name__ == "__main__":
    agreement() if sys.argv[1] == "agreement" else failure(sys.argv[1])
