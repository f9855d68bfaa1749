"""Seeded random programs that mix broadcasts, awkward sizes, strides, products and rows that interact."""

import numpy as np

import staticad as sd
from staticad.ir import sizes

F = sd.nn.functional
UNARY = [sd.tanh, sd.sin, sd.neg, sd.square, sd.atan, F.silu, F.relu, F.softplus, lambda x: x * 0.5 + 1]
BINARY = [sd.add, sd.subtract, sd.multiply, sd.maximum, lambda a, b: a / (2 + b * b)]


def is_empty(x):
    """Whether it is empty for every feed. Only the feed can tell whether an unknown length is 0."""
    return any(isinstance(n, int) and n == 0 for n in x.shape)


class RandomProgram:
    """`rows` is the length of the inputs' first axis, which the program leaves open if `any_batch`."""

    LENGTHS = (3, 12)

    def __init__(self, seed, dtype="float64"):
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        self.any_batch = self.pick([False, True])
        self.rows = self.pick([1, 2, 17, 70, 333] if self.any_batch else [1, 5, 33, 3001, 20011])
        self.program, self.feed, self.inputs = sd.Program(), {}, []
        with sd.program_guard(self.program, sd.Program()):
            rows = None if self.any_batch else self.rows
            width = self.pick([1, 2, 3, 7, 20, 131] if self.rows < 1000 else [1, 2, 3, 7, 20])
            self.values = [self.input([rows, width]), self.input([rows, self.pick([1, width])])]
            for _ in range(self.rng.integers(*self.LENGTHS)):
                step = self.pick(self.STEPS)
                self.values.append(step(self, self.pick(self.values[-3:])))
            self.loss = sum(sd.mean(sd.sin(y)) for y in self.values[-3:] if not is_empty(y))
            self.outputs = [*self.values[-2:], *sd.autograd.grad(self.values[-3:], self.inputs)]
            if self.pick([False, True]):
                squares = [g * g for g in self.outputs[2:]]
                self.outputs += [
                    *sd.autograd.grad(squares, self.inputs),
                    sd.autograd.forward_grad(squares[0], self.inputs),
                ]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def input(self, shape):
        name = f"x{len(self.inputs)}"
        self.feed[name] = self.rng.uniform(-1, 1, [self.rows if n is None else n for n in shape]).astype(self.dtype)
        self.inputs.append(sd.data(name, shape, self.dtype))
        return self.inputs[-1]

    def axis(self, x):
        return int(self.rng.integers(x.ndim))

    def small(self, x):
        return np.prod([self.rows if n == -1 else n for n in x.shape]) < 30_000 and x.ndim < 4

    def known(self, x):
        """Whether the last axis has a fixed, modest length."""
        return x.shape[-1] != -1 and 0 < x.shape[-1] < 200

    def unary(self, x):
        return self.pick(UNARY)(x)

    def binary(self, x):
        alike = [y for y in self.values if y._node.shape == x._node.shape]
        other = self.input([x.shape[-1]]) if self.known(x) and self.pick([False, True]) else self.pick(alike)
        return self.pick(BINARY)(x, other)

    def masked(self, x):
        return sd.where(x > 0.1, sd.sqrt(x), sd.cos(x))

    def linear(self, x):
        return (
            x @ self.input([x.shape[-1], self.pick([1, 2, 5, 16, 19])]) * 0.3 if self.known(x) and self.small(x) else x
        )

    def gram(self, x):
        return (
            sd.tanh(sd.matmul(x, sd.cos(x), transpose_x=True) * 1e-3)
            if x.ndim > 1 and self.known(x) and self.small(x)
            else x
        )

    def reduce(self, x):
        axis = self.axis(x)
        reduction = sd.sum if is_empty(x) or -1 in x.shape[1:] else self.pick([sd.mean, sd.logsumexp, sd.norm])
        reduced = sd.tanh(reduction(x, axis=axis, keepdim=True) * 0.1)
        return self.pick([x - reduced, reduced, reduced.squeeze(axis) if x.ndim > 1 else reduced])

    def softmax(self, x):
        return F.softmax(x, self.axis(x))

    def transpose(self, x):
        return sd.transpose(x, self.rng.permutation(x.ndim))

    def reshape(self, x):
        return self.pick([x.flatten(), x.flatten(self.axis(x)), x.unsqueeze(self.axis(x)) if x.ndim < 4 else x])

    def slice(self, x):
        part = self.pick([np.s_[1:], np.s_[:-1], np.s_[::2], np.s_[::-1], np.s_[-2::-3], np.s_[1:4], np.s_[:0]])
        return x[(np.s_[:],) * self.axis(x) + (part,)]

    def join(self, x):
        join = self.pick([sd.concat, sd.stack])
        return join([x, sd.sin(x), x * 0.5][: self.pick([2, 3])], self.axis(x)) if self.small(x) else x

    def outer(self, x):
        return x[..., None] * x[..., None, :] if self.known(x) and x.shape[-1] < 8 and self.small(x) else x

    def roll(self, x):
        return sd.roll(x, self.pick([1, -2]), self.axis(x))

    def running(self, x):
        axis = self.axis(x)
        return self.pick([sd.tanh(sd.cumsum(x, axis) * 0.01), sd.cumprod(sd.cos(x), axis)]) if self.small(x) else x

    def assign(self, x):
        index = (np.s_[:],) * self.axis(x) + (self.pick([np.s_[1:], np.s_[::2]]),)
        changed = x * 1
        changed[index] = sd.cos(x[index])
        return changed

    def gather(self, x):
        axis = self.axis(x)
        n = x.shape[axis]
        if n in (-1, 0) or not self.small(x):
            return x
        return sd.gather(x, self.rng.integers(-n, n, self.pick([1, 3, min(n + 2, 5000)])), axis)

    STEPS = (
        unary,
        unary,
        binary,
        binary,
        masked,
        linear,
        linear,
        gram,
        reduce,
        reduce,
        softmax,
        transpose,
        reshape,
        slice,
        slice,
        join,
        outer,
        roll,
        gather,
        running,
        assign,
    )


class ShapedProgram(RandomProgram):
    """With stencils, scatters, small sparse algebra, and loops of the kinds that run in tiles or in place."""

    LENGTHS = (2, 6)

    def lengths(self, x):
        """As they are for the feed."""
        return sizes.evaluate_all(x._node.shape, dict.fromkeys(sizes.symbols(x._node.shape), self.rows))

    def part(self, x, axis, start, stop):
        return x[(np.s_[:],) * axis + (np.s_[start:stop],)]

    def padded(self, x, axis, before, after):
        widths = [0] * (2 * x.ndim)
        widths[2 * axis : 2 * axis + 2] = before, after
        return F.pad(x, widths, value=self.pick([0.0, 0.0, 0.5]))

    def stencil(self, x):
        """It keeps the shape, so that it can be the step of a loop."""
        axes = [axis for axis, n in enumerate(self.lengths(x)) if n > 4]
        if not axes:
            return sd.sin(x)
        axis, y = self.pick(axes), self.pick([x, x * 0.5 + 1, sd.sin(x)])
        left, middle, right = (self.part(y, axis, *ends) for ends in ((None, -2), (1, -1), (2, None)))
        inside = self.pick([left + right - 2 * middle, left * right, sd.maximum(left, right) - middle])
        edges = [self.part(x, axis, None, 1), inside, sd.cos(self.part(x, axis, -1, None))]
        whole = self.pick([self.padded(inside, axis, 1, 1), self.padded(inside, axis, 2, 0), sd.concat(edges, axis)])
        return x + 0.2 * self.pick([whole, sd.roll(whole, 1, axis)])

    def difference(self, x):
        axis = self.axis(x)
        y = sd.tanh(self.part(x, axis, 1, None) - self.part(x, axis, None, -1))
        return self.padded(y, axis, *self.pick([(0, 1), (1, 2), (0, 0)])) * 0.5

    def scatter(self, x):
        if x.shape[0] in (-1, 0):
            return x
        length = self.pick([1, 3, 40, x.shape[0] // 2 + 1])
        index = self.rng.integers(length, size=x.shape[0])
        index = self.pick([index, np.sort(index)])
        if self.pick([False, True]):
            self.feed[name := f"index{len(self.feed)}"] = index
            index = sd.data(name, index.shape, "int64")
        sums = sd.scatter(sd.zeros([length, *x.shape[1:]], self.dtype), index, sd.sin(x), overwrite=False)
        return self.pick([sd.tanh(sums * 0.1), x * sd.gather(sd.tanh(sums * 0.1), index)])

    def sparse_algebra(self, x):
        if not self.known(x) or x.shape[-1] >= 8:
            return x
        for _ in range(self.pick([1, 4])):
            matrix = self.rng.choice([0, 0, 0, 1, -1, 0.3], (x.shape[-1],) * 2).astype(self.dtype)
            x = sd.stack([sd.sin(x[..., i]) for i in range(x.shape[-1])], -1) @ matrix + x * x[..., :1] * 0.5
        return sd.tanh(x)

    def solve(self, x):
        if not self.known(x) or x.shape[-1] >= 4 or not self.small(x):
            return x
        matrix = 0.2 * sd.sin(x[..., None] * x[..., None, :]) + np.eye(x.shape[-1], dtype=self.dtype)[::-1]
        return sd.linalg.solve(matrix, x[..., None])[..., 0]

    def step_for(self, x):
        """A function from an array like `x`, and a number, to another."""
        weight = self.input([x.shape[-1]] * 2) if self.known(x) and x.shape[-1] < 30 else None
        seed, kind = self.rng.integers(1 << 30), self.pick(["plain", "layer", "stencil", "centred", "nested", "branch"])

        def step(y, t):
            self.rng = np.random.default_rng(seed)
            if kind == "layer" and weight is not None:
                return sd.tanh(y @ weight * 0.3 + t)
            if kind == "stencil":
                return sd.tanh(self.stencil(self.stencil(y)) * t)
            if kind == "centred":
                return sd.sin(y - sd.tanh(sd.sum(y, 0, keepdim=True) * 1e-3) * t)
            if kind == "nested":
                return sd.scan(lambda z, _: (sd.sin(z * t + x), None), y, None, length=self.pick([2, 5]))[0]
            if kind == "branch":
                return sd.static.nn.cond(t > 0, lambda: y * t + x, lambda: y)
            return y * t + sd.cos(x)

        return step

    def loop(self, x):
        if is_empty(x) or np.prod(self.lengths(x)) > 70_000 or x.ndim > 3:
            return x
        step, times = self.step_for(x), self.input([self.pick([1, 3, 6, 7])])

        def body(carry, t):
            now, before, time, total = carry
            following = step(now, t) + 0.1 * sd.sin(before + time)
            return (following, now, time + 0.1 * t, total + sd.sum(now * now) * 1e-4), (now, sd.sum(before) * 1e-4)

        zero = sd.zeros([], self.dtype)
        start = x, self.pick([x, sd.zeros_like(x)]), zero, self.pick([zero, zero + 1])
        (last, before, time, total), (history, sums) = sd.scan(body, start, times, reverse=self.pick([False, True]))
        return self.pick([last, last * before + time, last + sd.sin(total), sd.sum(history, 0) * sd.sin(sums[0]) / 7])

    def table(self, x):
        if is_empty(x) or not self.small(x) or x.ndim > 2 or np.prod(self.lengths(x)) > 3000:
            return x
        rows, kind = self.pick([5, 12, 40]), self.pick(["write", "add", "read after", "branch"])

        def written(table, i):
            table[i] = sd.sin(table[i - 1] + table[i // 2] * x)
            return table

        def body(table, i):
            if kind == "add":
                table[(3 * i) % rows] += sd.cos(table[i - 1]) * 0.3
            elif kind == "branch":
                table = sd.static.nn.cond(i % 3 > 0, lambda: written(table * 1, i), lambda: table)
            else:
                earlier, table = table[i], written(table * 1, i)
                return table, earlier * table[i - 1] if kind == "read after" else earlier
            return table, table[0]

        table, outputs = sd.scan(body, sd.stack([x] * rows) * 0.5, np.arange(1, rows))
        return sd.tanh(table[-1] + table[2] + sd.sum(outputs, 0) * 0.1)

    STEPS = (
        *(stencil, stencil, difference, scatter, sparse_algebra, solve, loop, loop, table),
        *(RandomProgram.unary, RandomProgram.binary, RandomProgram.masked, RandomProgram.linear),
        *(RandomProgram.reduce, RandomProgram.transpose, RandomProgram.slice, RandomProgram.join),
    )


class CarryingProgram(RandomProgram):
    """Loops and branches whose carries, all of one shape, swap places, overwrite each other and are read askew."""

    SHAPES = (
        *((2, 2), (3, 3), (6, 6), (12, 12), (40, 40), (12, 1), (300, 3), (3, 300), (70, 20)),
        *((None, 3), (None, 70), (3, None), (70, None)),
    )

    def __init__(self, seed, dtype="float64"):
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        self.shape, self.rows = self.pick(self.SHAPES), self.pick([2, 3, 37, 600])
        self.program, self.feed, self.inputs = sd.Program(), {}, []
        with sd.program_guard(self.program, sd.Program()):
            whole = self.input([3, *self.shape])
            self.outputs = self.repeated([sd.sin(whole[0]), whole[1], whole[2] * 2][: self.pick([1, 2, 3])], None, 0)
            if self.pick([False, True]):
                self.outputs += sd.autograd.grad([sd.sin(y) for y in self.outputs], self.inputs)

    def changed(self, values, i, depth):
        """As many values again."""
        pool = list(values)
        for _ in range(self.rng.integers(1, 6)):
            if depth < 2 and self.rng.random() < 0.2:
                pool += self.pick([self.repeated, self.branched])(pool[-2:], i, depth + 1)
            else:
                pool.append(self.pick(self.STEPS)(self, self.pick(pool), self.pick(pool), i))
        return [self.pick([pool[-1 - k], pool[-1 - k], self.pick(pool)]) for k in range(len(values))]

    def traced_alike(self, depth):
        """`changed`, with the same choices however often it is traced."""
        seed = self.rng.integers(1 << 30)

        def changed(values, i):
            self.rng = np.random.default_rng(seed)
            return self.changed(values, i, depth)

        return changed

    def repeated(self, values, _, depth):
        kind, steps = self.pick(["scan", "scan", "stacked", "while"]), self.pick([2, 5, 6])
        reverse, changed = self.pick([False, False, True]), self.traced_alike(depth)
        if kind == "while":
            start = [sd.zeros([], "int64"), *values]
            return sd.static.nn.while_loop(lambda i, *_: i < steps, lambda i, *x: [i + 1, *changed(x, i)], start)[1:]
        last, stack = sd.scan(lambda x, i: (changed(x, i), x[0]), list(values), np.arange(steps), reverse=reverse)
        return [last[0] + stack[1] * stack[-1] * 0.1, *last[1:]] if kind == "stacked" else list(last)

    def branched(self, values, i, depth):
        first, second = self.traced_alike(depth), self.pick([self.traced_alike(depth), lambda x, _: list(x)])
        return sd.static.nn.cond(i % 2 == 0, lambda: first(values, i), lambda: second(values, i))

    def fixed_axis(self):
        return self.pick([axis for axis, n in enumerate(self.shape) if n is not None])

    def mixed(self, x, y, _):
        return self.pick([x * 0.5 + y * 0.3, sd.sin(x) * sd.cos(y), x * y * 0.2])

    def askew(self, x, y, _):
        views = [x[::-1], x[:, ::-1], x[:1], x[:, -1:], sd.roll(x, 1, self.axis(x))]
        view = self.pick([*views, x.T, x.T] if self.shape[0] == self.shape[1] else views)
        return self.pick([0.5 * (view + y), sd.broadcast_to(view, y.shape) if None not in self.shape else view * y])

    def centred(self, x, y, _):
        return y - sd.tanh(sd.sum(x, self.pick([0, 1, None]), keepdim=True) * 0.01)

    def written(self, x, y, i):
        axis, x = self.fixed_axis(), x * 1
        at, source = ((np.s_[:],) * axis + (k % self.shape[axis],) for k in (i, self.pick([i + 1, i, 0])))
        x[at] = self.pick([y[source], sd.cos(y[source]), x[at] + 0.5 * y[source]])
        return x

    def rejoined(self, x, y, _):
        axis = self.axis(x)
        parts = self.pick([(np.s_[:1], np.s_[1:]), (np.s_[:2], np.s_[1:-1]), (np.s_[-1:], np.s_[:-1])])
        first, rest = ((np.s_[:],) * axis + (part,) for part in parts)
        pieces = [self.pick([x[first], sd.sin(x[first])]), self.pick([y[rest], y[rest] * 0.5])]
        return sd.concat(pieces[:: self.pick([1, -1])], axis)

    def multiplied(self, x, y, _):
        axis = self.fixed_axis()
        n = self.shape[axis]
        matrix = (self.rng.uniform(-1, 1, (n, n)) * (self.rng.random((n, n)) < 1.5 / n)).astype(self.dtype)
        if self.shape[0] == self.shape[1] and self.pick([False, True]):
            return sd.tanh(x @ self.pick([y, y.T]) / n)
        return x @ matrix if axis else sd.matmul(matrix, x)

    def by_lines(self, x, y, _):
        axis = self.fixed_axis()
        n = self.shape[axis]
        if n > 70:
            return sd.cumsum(x, axis) / n
        xs, ys = ([z[:, k] if axis else z[k] for k in range(n)] for z in (x, y))
        return sd.stack([xs[k - 1] * 0.5 + ys[k] * 0.4 for k in range(n)], axis)

    STEPS = (mixed, mixed, askew, askew, centred, written, written, rejoined, multiplied, by_lines)
