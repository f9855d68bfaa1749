"""Random Python loops, as users write them: over slices, with constants of their own, chained, nested or irregular."""

import itertools

import numpy as np

import staticad as sd
from staticad import func

WIDTH = 3
_MATRIX = np.array([[0.5, 0, -0.2], [0.1, 0.4, 0], [0, 0.3, 0.6]])

# Each keeps values of about one in that range, so that long chains neither blow up nor lose their digits.
_PLAIN = [
    lambda a, b, c: sd.sin(a) * b,
    lambda a, b, c: 0.5 * a - 0.25 * b,
    lambda a, b, c: sd.tanh(a + c * b),
    lambda a, b, c: sd.cos(a * np.array([c, 1, -c])),
    lambda a, b, c: _MATRIX @ a,
    lambda a, b, c: sd.stack([a[2] * b[0], b[1], sd.sin(a[0])]),
    lambda a, b, c: sd.concat([a[1:], b[:1]]),
    lambda a, b, c: a / (2 + sd.sum(b**2)),
    lambda a, b, c: sd.where(a > c, sd.sqrt(a - c + 1e-2), 0.5 * b),
    lambda a, b, c: b * sd.sin(a[int(c * 100) % WIDTH]),
    lambda a, b, c: sd.log(1 + sd.exp(a)) - 0.5 * sd.abs(b) ** 2,
    lambda a, b, c: sd.nn.functional.softmax(a) * b,
    lambda a, b, c: sd.sin(a.detach()) * b,
    lambda a, b, c: a[np.array([int(c * 100) % WIDTH, 0, 2])],
]
_WITH_BLOCKS = [
    lambda a, b, c: func.grad(lambda z: sd.sum(sd.sin(z * b)) * 0.5)(a),
    lambda a, b, c: sd.scan(lambda h, _: (sd.sin(h * b + c), None), a, None, length=2)[0],
    lambda a, b, c: sd.static.nn.cond(a[0] > b[0], lambda: sd.sin(a), lambda: 0.5 * b),
    lambda a, b, c: func.vmap(lambda p, q: sd.sin(p) * q)(a, b),
]
_READS = [
    lambda x, k: x[k],
    lambda x, k: x[k + 1],
    lambda x, k: x[-1 - k],
    lambda x, k: x[0],
    lambda x, k: x.T[:, k],
    lambda x, k: x[k * k % 5],
    lambda x, k: x.reshape([-1])[k : k + WIDTH],
    lambda x, k: x.reshape([-1])[k : k + 2 * WIDTH : 2],
    lambda x, k: x[k, k % WIDTH] * x[1],
]


def random_loop(seed, passes, *, with_blocks=True):
    """A function of an array of shape `[passes + 5, WIDTH]`, which gives a vector. The `seed` alone sets its kind."""
    rng = np.random.default_rng(seed)
    steps = _PLAIN + _WITH_BLOCKS if with_blocks and rng.random() < 0.4 else _PLAIN

    def some(items, most):
        return [items[i] for i in rng.integers(len(items), size=rng.integers(1, most + 1))]

    reads, body, inner = some(_READS, 3), some(steps, 5), some(steps, 2)
    picks = rng.integers(1000, size=(len(body) + 4, 2))
    delay, inner_passes = rng.choice([0, 0, 1, 1, 2]), rng.choice([0, 0, 0, 9])
    odd_pass = rng.choice([-1, -1, 0, passes // 2, passes - 1])
    ending, is_summed, reads_list = rng.integers(7), rng.random() < 0.5, rng.random() < 0.2
    fills = rng.choice(["", "", "", "rows", "columns", "elements"])
    constants = rng.uniform(0.1, 0.9, passes).tolist()

    def function(x):
        rows = [sd.sin(row) for row in x] if reads_list else None
        history, total, results = [0.5 * x[i] for i in range(delay)], 0, []
        table = sd.cos(x.T if fills == "columns" else x)
        for k, c in enumerate(constants):
            values = [read(x, k) for read in reads] + history[len(history) - delay :]
            if rows:
                values.append(rows[k])
            if fills:
                values.append(table[:, k] * table[1, k] if fills == "columns" else table[k])
            for step, (i, j) in zip(body, picks, strict=False):
                values.append(step(values[-1 - i % 2 if len(values) > 1 else 0], values[j % len(values)], c))
            for n in range(inner_passes):
                for step in inner:
                    values[-1] = step(values[-1], values[0], 0.1 * n + 0.05)
            if k == odd_pass:
                values[-1] = sd.atan(values[-1])
            first, second, third = (values[-1 - i % min(3, len(values))] for i in picks[-3:, 0])
            history.append(first)
            if fills == "rows":
                table[k + 1] = second
            elif fills == "columns":
                table[:, k + 2] = second
            elif fills == "elements":
                table[k + 1, 1] = second[0]
            results.append((values[-1], second))
            total = total + sd.sum(third**2) - third[0] if is_summed else total
        return sd.concat([y.reshape([-1]) for y in (_ended(results, ending), history[-1], total + x[0, 0], table)])

    return function


def _ended(results, ending):
    firsts = [first for first, _ in results]
    endings = [
        lambda: sd.stack(firsts),
        lambda: sd.stack(firsts[::-1], axis=1),
        lambda: sd.concat([piece for pair in results for piece in pair]),
        lambda: sum(firsts),
        lambda: sd.stack(firsts[1::2]),
        lambda: firsts[-1] + firsts[2],
        lambda: sd.concat([b - a for a, b in itertools.pairwise(firsts)]),
    ]
    return endings[ending]()
