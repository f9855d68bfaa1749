"""A file that is truncated, altered, foreign, newer or too large is a ValueError that names it and the cause."""

import contextlib
import copy
import os
import pickle
import random
import re
import zipfile

import numpy as np
import pytest
from saved_files import SAMPLES, SAVED, X, npy, pack, save_samples, sealed, training, unpacked

import staticad as sd
from staticad.runtime.saving import limits, vocabulary

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))  # For a longer search than the quick one.
LOADERS = {
    "tree.npz": sd.load,
    "samples.sdmodel": sd.static.load_inference_model,
    "training.sdstate": lambda path: sd.static.load(training()[0], path),
}
N = {"size": [[1, "x.shape[0]"]]}
ODD_VALUES = [
    *(None, True, False, -1, 0, 1, 2, 3, 7, 2**31, 2**63, -(2**70), 0.5, "", "x", "float32", [], [0], [[]], [1, 0], {}),
    *(N, {"size": [[-1, "x.shape[0]"], [2]]}, {"size": [[1, "y.shape[0]"]]}, {"operand": 0}, {"operand": 5}),
    *({"dtype": "int32"}, {"dtype": "bool"}, {"float": "nan"}, {"span": [2, 99, -3]}, {"slice": [9, None, -2]}),
]


def refuses(path, words=""):
    return pytest.raises(ValueError, match=f"(?s){re.escape(str(path))}.*{words}")


@pytest.fixture(params=LOADERS)
def any_file(request, tmp_path):
    """Where to write, the bytes of a good file, and the function that loads it."""
    return tmp_path / request.param, (SAVED / "format-1" / request.param).read_bytes(), LOADERS[request.param]


def test_every_truncation_and_every_changed_byte_is_noticed(any_file):
    path, whole, load = any_file
    chance = random.Random(0)
    places = [*range(8), *chance.sample(range(len(whole)), 40), *range(len(whole) - 110, len(whole), 5)]
    flipped = [whole[:n] + bytes([whole[n] ^ 1 << chance.randrange(8)]) + whole[n + 1 :] for n in places]
    for content in [*(whole[:n] for n in places), *flipped, whole + b"\n", b"\n" + whole, pickle.dumps({"w": X})]:
        path.write_bytes(content)
        with refuses(path, "checksum"):
            load(path)


def test_changed_bytes_with_a_valid_checksum_load_or_are_refused(any_file):
    (path, whole, load), chance, refused = any_file, random.Random(1), 0
    headers = [found.start() + n for found in re.finditer(b"PK[\1\3\5]", whole) for n in range(46)]
    for _ in range(60 * ROUNDS):
        content = bytearray(whole)
        content[chance.choice(headers)] = chance.choice([0, 1, 8, 127, 255])
        path.write_bytes(sealed(bytes(content)))
        try:
            load(path)
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused


def test_foreign_newer_and_swollen_archives_are_refused(any_file):
    path, whole, load = any_file
    path.write_bytes(whole)
    manifest, members = unpacked(path)
    first = next(iter(members))
    huge = npy(np.zeros(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }")
    for *parts, words in [
        (manifest | {"version": 2}, members, "version 2.*upgrade"),
        (manifest | {"version": "1"}, members, "version must be of type int"),
        (manifest | {"format": "other"}, members, "its format is 'other'"),
        ([], members, "manifest must be of type dict"),
        ("[" * 100_000, members, "nested too deeply"),
        ("NaN", members, "not JSON"),
        (manifest, {}, "missing"),
        (manifest, members, zipfile.ZIP_DEFLATED, "compressed"),
        (manifest, members | {first: npy(np.array([None]))}, "not a plain array"),
        (manifest, members | {first: huge}, "bytes that its shape needs"),
    ]:
        pack(path, *parts)
        with refuses(path, words):
            load(path)


def node(manifest, op, occurrence=0):
    return [entry for entry in manifest["nodes"] if entry["op"] == op][occurrence]


def setting(op, **attrs):
    return lambda manifest: node(manifest, op)["attrs"].update(attrs)


def rewiring(op, position, source):
    def change(manifest):
        node(manifest, op)["operands"][position] = manifest["nodes"].index(node(manifest, source))

    return change


def adding(op, operands=(), **attrs):
    """A negative operand counts from the end."""

    def change(manifest):
        nodes = manifest["nodes"]
        nodes.append({"op": op, "operands": [n % len(nodes) for n in operands], "attrs": attrs})

    return change


def in_turn(*changes):
    return lambda manifest: [change(manifest) for change in changes]


def leaking(manifest):
    adding("sin", [node(manifest, "block.scan")["operands"][3]], x=FIRST)(manifest)
    manifest["nodes"][-1]["variable"] = "leak"


def deep_size(depth):
    return {"size": [[1, ["floor_divide", deep_size(depth - 1), 3]]]} if depth else N


FIRST, SECOND, FLOAT = {"operand": 0}, {"operand": 1}, {"dtype": "float64"}
SUMMING = adding("sum", [0], x=FIRST, axis=1)
SQUARING = adding("kron", [-1, -1], x=FIRST, y=SECOND)


@pytest.mark.parametrize(
    ("sample", "change", "words"),
    [
        ("jvp", adding("slice_p", [0], axis=0, start=9, count=9, step=1), "does not know the op"),
        ("jvp", adding("core.to_scalar", [0], shape=[]), "one element"),
        ("jvp", adding("core.cast", [0], dtype=FLOAT), "has that dtype already"),
        ("jvp", setting("sin", axis=0), "no attribute 'axis'"),
        ("jvp", setting("sin", x=SECOND), "each of its operands once"),
        ("jvp", setting("sin", x=1.0), "cannot have x=1.0"),
        ("jvp", rewiring("sin", 0, "sin"), "does not come earlier"),
        ("jvp", adding("sin", [-2], x=FIRST), "one value with several"),
        ("jvp", setting("core.result", index=1), "no result 1"),
        ("jvp", setting("request.jvp", counts=[1, 1, 9]), "counts"),
        ("jvp", setting("request.jvp", counts=[1, 1, 0]), "seeds"),
        ("jvp", lambda manifest: manifest.update(feeds=[]), "feeds must be the inputs"),
        ("jvp", lambda manifest: node(manifest, "sin").update(source=["a/b.py", 1]), "without a directory"),
        ("jvp", adding("zeros", shape=[{"size": [[1, "tape 0"]]}]), "not an unknown length of an input"),
        ("jvp", adding("leaf.binder", type={"type": [[], FLOAT]}), "no block binds it"),
        ("jacfwd", setting("request.jacobian", rows={"span": [1, 3, 1]}), "out of range"),
        ("jacfwd", setting("block_of", rows=[1, 3]), "does not fit"),
        ("stored", rewiring("dropout", 1, "leaf.input"), r"key must be int64\[\]"),
        ("scan", setting("block.scan", length=99), "must have length 99"),
        ("scan", setting("block.scan", carries=2), "binders"),
        ("scan", setting("block.scan", types=[]), "types"),
        ("scan", leaking, "no value outside its block"),
        ("cond", rewiring("block.cond", 0, "leaf.input"), "condition"),
        ("cond", rewiring("block.cond", 3, "leaf.binder"), "two different bodies"),
        ("cond", rewiring("core.gate", 1, "core.to_scalar"), "binder of a branch"),
        ("vmap", setting("core.psum", axis="other"), "mapped axis called 'other'"),
        ("chunks", setting("block.vmap", mapped=[False], types=[{"type": [[], FLOAT]}]), "differs by row"),
        ("chunks", setting("block.vmap", chunk=0), "cannot have chunk=0"),
        ("custom_jvp", rewiring("core.recur", 1, "leaf.input"), "first binder of a rule"),
        ("custom_vjp", setting("block.custom_vjp", missing="has no rule"), "counts"),
        ("jvp", adding("zeros", shape=[2**30, 2**30], dtype=FLOAT), limits.ELEMENTS.of),
        ("jvp", adding("zeros", shape=[1] * 33, dtype=FLOAT), limits.AXES.of),
        ("jvp", adding("zeros", shape=[1] * 10_000, dtype=FLOAT), limits.ITEMS.of),
        ("jvp", adding("split", [0], x=FIRST, num_or_sections=10**12), limits.PARTS.of),
        ("jvp", adding("add", [0], x=FIRST, y=2**2000), limits.INTEGER_BITS.of),
        ("jvp", adding("core.size", size=deep_size(60)), limits.DEPTH.of),
        ("jvp", in_turn(*[SQUARING] * 99), limits.ELEMENTS.of),
        ("cut", in_turn(SUMMING, *[SQUARING] * 99), limits.SIZE_WEIGHT.of),
    ],
)
def test_a_faulty_program_with_a_valid_checksum_is_refused(sample, change, words, tmp_path):
    path = save_samples(tmp_path / "model", SAMPLES[sample][0])
    manifest, members = unpacked(path)
    change(manifest)
    pack(path, manifest, members)
    with refuses(path, words):
        sd.static.load_inference_model(path)


@pytest.mark.parametrize(
    ("field", "array", "words"),
    [
        ("indptr", [0, 2, 1, 3], "rows of its pattern"),
        ("indptr", [0, 1, 3], "rows of its pattern"),
        ("indices", [0, 1, 3], "out of range"),
        ("indices", [0.0, 1, 2], "integers"),
        ("indices", [1, 2, 0], "not symmetric"),
    ],
)
def test_a_faulty_pattern_is_refused(field, array, words, tmp_path):
    path = save_samples(tmp_path / "model", SAMPLES["sparse"][0])
    manifest, members = unpacked(path)
    setting("request.sparse_jacobian", **{field: {"literal": "other"}})(manifest)
    pack(path, manifest, members | {"other.npy": npy(np.array(array))})
    with refuses(path, words):
        sd.static.load_inference_model(path)


@pytest.mark.parametrize("op", ["sparse_matmul", "sparse_solve"])
def test_a_sparse_op_is_saved_and_its_pattern_is_checked(op, tmp_path):
    def f(x):
        matrix = sd.scipy.sparse.diags_array(x[0])
        return sd.scipy.sparse.linalg.spsolve(matrix, matrix.T @ x[1])

    path = save_samples(tmp_path / "model", f)
    program, _, fetches = sd.static.load_inference_model(path)
    np.testing.assert_allclose(sd.Executor().run(program, {"x": X}, fetches)[0], X[1])
    manifest, members = unpacked(path)
    setting(op, indices={"literal": "other"})(manifest)
    pack(path, manifest, members | {"other.npy": npy(np.array([0, 1, 3]))})
    with refuses(path, "out of range"):
        sd.static.load_inference_model(path)


@pytest.mark.parametrize("name", ["MANIFEST", "VALUES"])
def test_the_size_of_a_program_is_limited(name, monkeypatch):
    limit, path = getattr(limits, name)._replace(most=50), SAVED / "format-1" / "samples.sdmodel"
    monkeypatch.setattr(limits, name, limit)
    with refuses(path, f"limit of 50 {limit.of}"):
        sd.static.load_inference_model(path)


def test_rows_that_only_the_feed_puts_out_of_range_are_checked_with_it(tmp_path):
    path = save_samples(tmp_path / "model", lambda x: sd.Jacobian(sd.exp, x)[20, 20])
    program, _, outputs = sd.static.load_inference_model(path)
    with pytest.raises(ValueError, match=r"jacobian needs.*'x' has shape \[4, 3\]"):
        sd.Executor().run(program, {"x": X}, outputs)


def places_in(value):
    """Each (container, key) inside `value`."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places_in(value[key])


def mutated(manifest, chance):
    manifest = copy.deepcopy(manifest)
    places = list(places_in(manifest))
    for _ in range(chance.choice([1, 1, 2])):
        container, key = chance.choice(places)
        old, move = container[key], chance.random()
        if move < 0.6 and type(old) is int:
            container[key] = old + chance.choice([-2, -1, 1, 2])
        elif move < 0.8 and key == "op":
            container[key] = chance.choice(list(vocabulary.words()))
        elif move < 0.1:
            del container[key]
            break
        else:
            others = [c[k] for c, k in places if type(c[k]) is type(old)]
            container[key] = copy.deepcopy(chance.choice(ODD_VALUES if move < 0.5 else others))
    return manifest


@pytest.mark.parametrize("name", SAMPLES)
def test_a_mutated_program_is_refused_or_else_runs(name, tmp_path):
    path, chance, loaded = save_samples(tmp_path / "model", SAMPLES[name][0]), random.Random(name), 0
    manifest, members = unpacked(path)
    for entry in manifest["nodes"]:  # Most changes to these would be harmless, and test nothing.
        entry.pop("source", None)
    for _ in range(100 * ROUNDS):
        pack(path, mutated(manifest, chance), members)
        try:
            program, names, outputs = sd.static.load_inference_model(path)
        except ValueError as error:
            assert str(path) in str(error)
            continue
        assert str(program) and program.to_dot()
        loaded += 1
        for engine in ["numpy", "native"] if loaded % 4 == 1 else ["numpy"]:
            with contextlib.suppress(ValueError, TypeError, IndexError, ArithmeticError, MemoryError):
                compiled = sd.Executor(engine=engine).compile(program, names, outputs)
                if name != "while":  # A loop that never ends is a valid program.
                    assert [len(y.shape) for y in compiled(X)] == [len(y.shape) for y in outputs]
    assert 0 < loaded < 50 * ROUNDS


def test_a_mutated_checkpoint_is_refused_without_a_trace_or_else_trains(tmp_path):
    (manifest, members), path = unpacked(SAVED / "format-1" / "training.sdstate"), tmp_path / "state.sdstate"
    (main, loss, scheduler), chance, executor = training(), random.Random(2), sd.Executor(engine="numpy")
    for _ in range(100 * ROUNDS):
        swapped = dict(zip(pair := chance.sample(list(members), 2), map(members.get, pair[::-1]), strict=True))
        pack(path, *chance.choice([(mutated(manifest, chance), members), (manifest, members | swapped)]))
        before = main.state_dict(), scheduler.state_dict()
        try:
            sd.static.load(main, path)
        except ValueError as error:
            assert str(path) in str(error)
            np.testing.assert_equal((main.state_dict(), scheduler.state_dict()), before)
        else:
            executor.run(main, {"x": X}, [loss])
