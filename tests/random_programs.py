"""Seeded random programs that mix broadcasts, awkward sizes, strides, products and rows that interact."""

import numpy as np

import staticad as sd

F = sd.nn.functional
UNARY = [sd.tanh, sd.sin, sd.neg, sd.square, sd.atan, F.silu, F.relu, F.softplus, lambda x: x * 0.5 + 1]
BINARY = [sd.add, sd.subtract, sd.multiply, sd.maximum, lambda a, b: a / (2 + b * b)]


def is_empty(x):
    """Whether it is empty for every feed. Only the feed can tell whether an unknown length is 0."""
    return any(isinstance(n, int) and n == 0 for n in x.shape)


class RandomProgram:
    """`rows` is the length of the inputs' first axis, which the program leaves open if `any_batch`."""

    def __init__(self, seed, dtype="float64"):
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        self.any_batch = self.pick([False, True])
        self.rows = self.pick([1, 2, 17, 70, 333] if self.any_batch else [1, 5, 33, 3001, 20011])
        self.program, self.feed, self.inputs = sd.Program(), {}, []
        with sd.program_guard(self.program, sd.Program()):
            rows = None if self.any_batch else self.rows
            width = self.pick([1, 2, 3, 7, 20, 131] if self.rows < 1000 else [1, 2, 3, 7, 20])
            self.values = [self.input([rows, width]), self.input([rows, self.pick([1, width])])]
            for _ in range(self.rng.integers(3, 12)):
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
