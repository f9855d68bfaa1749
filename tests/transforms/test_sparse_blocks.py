"""Sparse derivatives of programs that gather, apply a function to each element, and scatter."""

import numpy as np
import pytest
from helpers import assert_close, build, engines, random, run

import staticad as sd
from staticad import func
from staticad.static.nn import cond, while_loop
from staticad.transforms.sparse import blocks
from staticad.transforms.sparse.assembly import assembled

POINTS, ELEMENTS = 40, 34


@func.custom_jvp
def cube(x):
    return x**3


cube.defjvp(lambda primals, tangents: (cube(*primals), 3 * primals[0] ** 2 * tangents[0]))


def summed_into(values, index, count):
    return sd.scatter(sd.zeros([count], "float64"), index.ravel(), values.reshape([-1]), overwrite=False)


class RandomProgram:
    """A sum of kinds of elements. `p` has a factor for each point, which is known only when the program runs."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.before, self.after = self.on_points(), self.on_points()
        self.kinds = [self.kind() for _ in range(self.random.integers(1, 3))]
        self.diagonal = self.one_of(lambda x: 0, lambda x: 2 * x, sd.sin, lambda x: sd.roll(x, 1) * x)

    def __call__(self, x, p):
        return self.after(sum(kind(self.before(x, p)) for kind in self.kinds) + self.diagonal(x), p)

    def one_of(self, *options):
        return options[self.random.integers(len(options))]

    def on_points(self):
        free, scales = self.random.random(POINTS) < 0.8, self.random.normal(size=POINTS)
        changed = self.one_of(
            lambda x, p: x * p,
            lambda x, p: sd.tanh(x),
            lambda x, p: x * scales * free,
            lambda x, p: sd.where(free, x, p),
            lambda x, p: sd.scatter(x, np.array([7, 2, 30]), x[:3] * 2),
            lambda x, p: sd.where(p > 0.5, x, 0),
        )
        return self.one_of(changed, lambda x, p: x)

    def kind(self):
        width = int(self.random.integers(2, 5))
        index, others = self.random.integers(0, POINTS, (2, ELEMENTS, width))
        read = self.one_of(
            lambda x: x[index],
            lambda x: x[index] - 2 * x[others],
            lambda x: sd.concat([x[index[:, :1]], x.reshape([-1, 4])[others[:, 0] % 10, 1:width]], 1),
            lambda x: sd.stack([x[i : i + ELEMENTS] for i in range(width)], 1),
            lambda x: x[index.T].T * x[0],
            lambda x: x[index] @ sd.sin(x[: width * width].reshape([width, width])),
            lambda x: sd.tanh(sd.concat([x[:3] ** 2, (x[index] ** 2).reshape([-1])]))[3:].reshape([-1, width]),
        )
        write = self.one_of(
            lambda y: summed_into(y, index, POINTS),
            lambda y: summed_into(y, others, POINTS) - summed_into(y[:, 0], index[:, 0], POINTS),
            lambda y: sd.concat([y[1:, 0] + y[:-1, 1], y[:6, 0], sd.sum(y)[None]]),
            lambda y: y.reshape([-1])[-POINTS:],
        )
        first, second = self.element(width), self.element(width)
        matrices = self.random.normal(size=(ELEMENTS, width, width)) * (self.random.random((1, width, width)) < 0.8)
        matrices[0, 0] = 0
        return lambda x: write(func.vmap(lambda z, m: second(first(z, m), m))(read(x), matrices))

    def element(self, width):
        mask = self.random.random(width) < 0.6
        return self.one_of(
            lambda z, m: sd.sin(z),
            lambda z, m: z * z[0] + z[::-1],
            lambda z, m: sd.tanh(m @ z) * (z @ z),
            lambda z, m: sd.stack([z[i] * z[i - 1] if mask[i] else z[i] for i in range(width)]),
            lambda z, m: sd.cumsum(z * mask) * z,
            lambda z, m: cond(z[0] > 0.6, lambda: sd.sqrt(z[0] - 0.5) * z, lambda: -z),
            lambda z, m: sd.scan(lambda c, row: (c + sd.sin(sd.roll(c, 1)) * row, None), z, m)[0],
            lambda z, m: while_loop(lambda i, c: i < 2, lambda i, c: [i + 1, sd.cos(c) * z[0]], [0, z])[1],
            lambda z, m: cube(sd.tanh(z)),
            lambda z, m: sd.linalg.solve(m + (9 + z[0] ** 2) * np.eye(width), z[:, None])[:, 0],
        )


def check_random_program(seed, engine):
    f = RandomProgram(seed)

    def matrices(x, p):
        def energy(x):
            return f(x, p) @ p

        matrix = sd.Hessian(energy, x) if seed % 2 else sd.Jacobian(lambda x: f(x, p), x)
        return [matrix.sparse(), matrix[:]]

    sparse, dense = run(matrices, random(POINTS, seed=seed), random(POINTS, seed=seed + 1), engine=engine)
    assert sparse.has_canonical_format
    assert_close(sparse.toarray(), dense, scale=1)


@pytest.mark.parametrize("seed", range(14))
def test_random_programs_equal_their_dense_derivatives(seed):
    check_random_program(seed, "native" if seed in (0, 3) else "numpy")


def plan_of(matrix, x):
    program, output = build(lambda x: matrix(x).sparse(), x)
    return sd.Executor().explain(program, [output])


TRIANGLES = np.random.default_rng(0).integers(0, 60, (100, 3))


def test_a_mesh_takes_the_directions_of_one_element():
    def residual(x):
        return summed_into(sd.sin(x[TRIANGLES] @ random(3, 3)), TRIANGLES, 60) + x

    def energy(x):
        return sd.sum(sd.prod(x[TRIANGLES], 1) ** 2) + sd.sum(x * x)

    assert "element blocks: 100 with 3 forward and 0 reverse" in plan_of(lambda x: sd.Jacobian(residual, x), random(60))
    assert "element blocks: 100 with 3 forward and 0 reverse" in plan_of(lambda x: sd.Hessian(energy, x), random(60))


def test_wide_blocks_are_swept_in_reverse():
    def lengths(x):
        return sd.linalg.norm(x.reshape([60, 2])[TRIANGLES[:, 0]] - x.reshape([60, 2])[TRIANGLES[:, 1]], axis=1)

    assert "100 with 0 forward and 1 reverse" in plan_of(lambda x: sd.Jacobian(lengths, x), random(120))


def test_flattened_residuals_stay_one_function():
    def loss(x):
        return sd.sum(sd.log1p(sd.concat([x[:2], sd.sin(x[TRIANGLES] @ random(3, 2)).reshape([-1])]) ** 2))

    plan = plan_of(lambda x: sd.Hessian(loss, x), random(60))
    assert "100 with 3 forward and 0 reverse" in plan
    assert plan.count("100 with") == 1


def test_a_matrix_that_all_elements_share_is_an_input_of_each():
    def f(x):
        return sd.sin(x[6 + TRIANGLES] @ x[:6].reshape([3, 2]))

    assert "100 with 0 forward and 2 reverse" in plan_of(lambda x: sd.Jacobian(f, x), random(66))


def test_assembled_values_can_be_differentiated():
    def slopes(x):
        hessian = sd.Hessian(lambda x: sd.sum(sd.prod(sd.exp(x)[TRIANGLES], 1) ** 2), x)
        return [sd.autograd.grad(entries**2, x) for entries in (hessian.sparse().values, hessian[:])]

    assert_close(*run(slopes, random(60), engine="numpy"))


def test_wide_elements_of_few_variables_are_coloured():
    def f(x):
        return sd.tanh(x[np.random.default_rng(0).integers(0, 3, (50, 20))] @ random(20, 20))

    assert "column colouring: 3 forward" in plan_of(lambda x: sd.Jacobian(f, x), random(3))


def test_blocks_are_given_up_before_many_steps_in_time_fill_memory(monkeypatch):
    def misfit(u):
        for _ in range(12):
            u = u + 0.1 * (sd.roll(u, 1) - 2 * u + sd.roll(u, -1)) + 0.01 * u * (1 - u)
        return sd.sum(u**2)

    def counted(tables, terms, *rest):
        counts.append(len(terms.targets))
        return assembled(tables, terms, *rest)

    counts = []
    monkeypatch.setattr(blocks, "assembled", counted)
    assert "colouring" in plan_of(lambda x: sd.Hessian(misfit, x), random(200))
    assert sum(counts) < 40 * (49 * 200)  # The band is 49 wide.


def test_a_stencil_keeps_its_slots():
    assert "sparse forward mode" in plan_of(lambda x: sd.Jacobian(lambda x: sd.roll(x, 1) * x, x), random(60))


@engines
def test_a_side_not_taken_stays_out_of_a_product_of_blocks(engine):
    def residual(x):
        total = summed_into(sd.prod(sd.sqrt(x - 0.3)[TRIANGLES], 1), TRIANGLES[:, 0], 60)
        return sd.where(sd.isnan(total), x, total)

    def matrices(x):
        jacobian = sd.Jacobian(residual, x)
        return [jacobian.sparse(), jacobian[:]]

    assert "element blocks" in plan_of(lambda x: sd.Jacobian(residual, x), random(60))
    sparse, dense = run(matrices, random(60), engine=engine)
    assert np.isfinite(sparse.data).all()
    assert_close(sparse.toarray(), dense)
