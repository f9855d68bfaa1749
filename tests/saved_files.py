"""Programs to save, with references in NumPy; and files taken apart and put together as docs/saving.md says.

`python tests/saved_files.py DIRECTORY` writes the samples for a new format. Those of an old one are never rewritten.
"""

import hashlib
import io
import json
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from op_cases import CASES

import staticad as sd
from staticad.ops import Original
from staticad.runtime.saving import reader, vocabulary

ad, func = sd.autograd, sd.func
SAVED = Path(__file__).parent / "saved"
X = np.linspace(0.2, 1.3, 12).reshape(4, 3)
WEIGHT, FROZEN = np.array([0.5, -1.0, 2.0]), np.array([3.0, 1.0, 0.25])
TREE = {"epoch": 7, "loss": 0.125, "model": {"w": X.astype("float32"), "mask": X > 1}}


@func.custom_jvp
def steep_sin(x):
    """Its rule calls it again, and differs from the true derivative in every order."""
    return sd.sin(x)


steep_sin.defjvp(lambda xs, ts: (steep_sin(*xs), 3 * steep_sin(*xs) * ts[0]))


@func.custom_vjp
def reversing(x):
    return x * 1


reversing.defvjp(lambda x: (x, None), lambda _, cotangent: (-2 * cotangent,))


def cut(x):
    held = sd.exp(x)
    held.stop_gradient = True
    return ad.grad(held * x, x)


def stored(x):
    weight = sd.create_parameter([3], "float64", "weight", sd.nn.initializer.Assign(WEIGHT))
    frozen = sd.create_parameter(
        [3], "float64", attr=sd.ParamAttr("frozen", sd.nn.initializer.Assign(FROZEN), trainable=False)
    )
    return sd.nn.functional.dropout(x * weight + frozen) + sd.nn.State(np.array(4.0), "offset")


def halved(x):
    return sd.static.nn.while_loop(lambda y: y.max() > 0.3, lambda y: y / 2, [x])[0]


def across_rows(x):
    def row(r):
        total = sd.static.nn.cond(r[0] > 0, lambda: r * 2, lambda: r)
        return func.psum(total, "rows") + func.pmax(r, "rows") + func.axis_index("rows")

    return func.vmap(row, axis_name="rows")(x)


def diagonals(x):
    return x[..., None] * np.eye(3)


# Each is a function of an [N, 3] input, and what it gives for X. Old files have them in this order: add at the end.
SAMPLES = {
    "stored": (stored, X * WEIGHT + FROZEN + 4),
    "cut": (cut, np.exp(X)),
    "jvp": (lambda x: ad.forward_grad(sd.sin(x), x), np.cos(X)),
    "hessian": (lambda x: ad.Hessian(lambda x: sd.sum(x**3, 1), x, is_batched=True)[:, 1:], diagonals(6 * X)[:, 1:]),
    "jacobian row": (lambda x: ad.Jacobian(sd.exp, x)[-2], np.diag(np.exp(X).ravel())[-2]),
    "jacfwd": (lambda x: func.jacfwd(lambda a, b: a * b, (0, 1), chunk_size=2)(x[0], x[1])[1], np.diag(X[0])),
    "laplacian": (lambda x: ad.laplacian(sd.sum(x**3, 1, keepdim=True), x), 6 * X.sum(1, keepdims=True)),
    "sparse": (lambda x: sd.Hessian(lambda r: sd.sum(r**3), x[0]).sparse().values, 6 * X[0]),
    "sizes": (lambda x: x[1 : x.shape[0] // 2 + 1, None, ..., ::-1] / x.shape[0], X[1:3, None, ::-1] / 4),
    "specials": (lambda x: sd.where(x > 1, np.inf, sd.clip(x, -np.inf, 0.5)), np.where(X > 1, np.inf, X.clip(max=0.5))),
    "scan": (
        lambda x: sd.scan(lambda c, row: (c + row, c + row), x[0] * 0, x, reverse=True)[1],
        X[::-1].cumsum(0)[::-1],
    ),
    "while": (lambda x: ad.grad(halved(x), x), np.full_like(X, 1 / 8)),
    "cond": (lambda x: ad.grad(sd.static.nn.cond(x[:1, 0] > 0, lambda: x * x, lambda: sd.log(-x)), x), 2 * X),
    "checkpoint": (lambda x: ad.grad(func.checkpoint(sd.tanh)(x), x), 1 / np.cosh(X) ** 2),
    "vmap": (across_rows, 2 * X.sum(0) + X.max(0) + np.arange(4)[:, None]),
    "chunks": (lambda x: func.vmap(lambda r: r @ r, chunk_size=3)(x), (X * X).sum(1)),
    "custom_jvp": (lambda x: ad.grad(ad.grad(steep_sin(x), x), x), 9 * np.sin(X)),
    "custom_vjp": (lambda x: ad.grad(reversing(x), x), np.full_like(X, -2)),
}


def save_samples(prefix, *functions):
    with sd.program_guard(sd.Program(), sd.Program()), sd.utils.unique_name.guard():
        x = sd.data("x", [None, 3], "float64")
        sd.static.save_inference_model(prefix, [x], [function(x) for function in functions], sd.Executor())
    return Path(f"{prefix}.sdmodel")


def save_cases(prefix):
    """Every row of the table of ops, on constants. Gives what the rows' references do, flattened and joined."""
    # A saved program is not in training, so it normalizes by the running statistics.
    cases = [
        replace(case, reference=lambda x, w: x / np.sqrt(1 + 1e-5) * w[:, None]) if case.op == "batch_norm" else case
        for case in CASES
    ]
    with sd.program_guard(sd.Program(), sd.Program()):
        values = [case.call(*map(sd.to_tensor, case.arrays)) for case in cases]
        sd.static.save_inference_model(prefix, [], [y for value in values for y in sd.utils.flatten(value)])
    return joined(y for case in cases for y in sd.utils.flatten(case.reference(*case.arrays)))


def joined(arrays):
    return np.concatenate([np.ravel(array).astype(float) for array in arrays])


def training():
    """A program with every kind of state, its loss and its scheduler."""
    main = sd.Program()
    with sd.program_guard(main, sd.Program()), sd.utils.unique_name.guard():
        x = sd.data("x", [None, 3], "float64")
        hidden = sd.nn.functional.dropout(sd.static.nn.fc(x, 4, activation="tanh"), 0.3)
        loss = (sd.static.nn.fc(hidden, 1) - x[:, :1]).square().mean()
        scheduler = sd.optimizer.lr.StepDecay(0.1, step_size=2, gamma=0.5)
        sd.optimizer.Adam(scheduler).minimize(loss)
    return main, loss, scheduler


def train(steps, *, seed=0, load=None, save=None):
    """The losses and the last state, with batches that are drawn outside the program."""
    sd.seed(seed)
    (main, loss, scheduler), executor, losses = training(), sd.Executor(), []
    if load:
        sd.static.load(main, load, executor)
    for _ in range(steps):
        losses += executor.run(main, {"x": sd.rand([16, 3], "float64")}, [loss])
        scheduler.step()
    if save:
        sd.static.save(main, save)
    return np.array(losses), main.state_dict()


def vocabulary_now():
    """The attributes of each op. A file leaves out what the caller did, so an original op's defaults count too."""
    found = {name: list(fields) for name, fields in reader.LEAVES.items()}
    for name, word in vocabulary.words().items():
        parameters = word.op.signature.parameters if isinstance(word.op, Original) else None
        optional = [f"{key}={parameters[key].default!r}" if parameters else f"{key}=" for key in word.optional]
        found[name] = [*word.required, *(text.replace(" ", "") for text in optional)]
    return found


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop("manifest.json")), members


def sealed(content):
    return content[:-64] + hashlib.sha256(content[:-64]).hexdigest().encode()


def pack(path, manifest, members, compression=zipfile.ZIP_STORED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        archive.comment = b"staticad-sha256:" + bytes(64)
        archive.writestr("manifest.json", manifest if isinstance(manifest, str) else json.dumps(manifest))
        for name, data in members.items():
            archive.writestr(name, data)
    path.write_bytes(sealed(content.getvalue()))


def npy(array):
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    directory.mkdir()
    save_samples(directory / "samples", *(function for function, _ in SAMPLES.values()))
    np.save(directory / "ops-by-numpy.npy", save_cases(directory / "ops"))
    sd.save(TREE, directory / "tree.npz")
    train(3, save=directory / "training")
