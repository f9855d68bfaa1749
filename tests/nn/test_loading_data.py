"""Data sets and their batches."""

import numpy as np
import pytest
from helpers import assert_close, random

import staticad as sd
from staticad import io

X, Y = random(5, 2), np.arange(5)
PAIRS = io.TensorDataset([X, Y])


class Stream(io.IterableDataset):
    def __iter__(self):
        return iter(zip(X, Y, strict=True))


@pytest.mark.parametrize(
    ("dataset", "options", "want"),
    [
        (PAIRS, {"batch_size": 2}, [[0, 1], [2, 3], [4]]),
        (PAIRS, {"batch_size": 2, "drop_last": True, "num_workers": 2}, [[0, 1], [2, 3]]),
        (PAIRS, {"batch_size": None}, [0, 1, 2, 3, 4]),
        (PAIRS, {"batch_sampler": io.BatchSampler(sampler=[4, 4, 1], batch_size=2)}, [[4, 4], [1]]),
        (io.Subset(PAIRS, [3, 0]), {}, [[3], [0]]),
        (Stream(), {"batch_size": 3}, [[0, 1, 2], [3, 4]]),
    ],
)
def test_batches(dataset, options, want):
    loader = io.DataLoader(dataset, **options)
    assert [y.tolist() for _, y in loader] == want
    assert all(np.array_equal(x, X[y]) for x, y in loader())
    assert isinstance(dataset, Stream) or len(loader) == len(want)


def test_each_pass_is_shuffled_anew_and_a_seed_repeats_them():
    loader = io.DataLoader(range(20), batch_size=6, shuffle=True)
    sd.seed(1)
    first, second = (np.concatenate(list(loader)).tolist() for _ in range(2))
    sd.seed(1)
    assert np.concatenate(list(loader)).tolist() == first != second
    assert sorted(first) == list(range(20))


def test_a_batch_has_the_structure_of_a_sample():
    samples = [{"id": "a", "at": (1, 0.5)}, {"id": "b", "at": (2, 1.5)}]
    [batch] = io.DataLoader(samples, batch_size=2)
    assert (batch["id"], np.array(batch["at"]).tolist()) == (["a", "b"], [[1, 2], [0.5, 1.5]])
    assert list(io.DataLoader(samples, batch_size=2, collate_fn=len)) == [2]


def test_a_batch_is_a_feed():
    with sd.program_guard(main := sd.Program()):
        x, y = sd.data("x", [None, 2], "float64"), sd.data("y", [None], "int64")
        total, dataset = (x[:, 0] * y).sum(), io.TensorDataset([sd.to_tensor(X), Y])
    loader = io.DataLoader(dataset, [x, y], sd.static.cpu_places(), return_list=False, batch_size=2)
    assert_close(sum(sd.Executor().run(main, feed, [total])[0] for feed in loader()), X[:, 0] @ Y)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: io.TensorDataset([X, Y[1:]]), "one length"),
        (lambda: io.DataLoader(PAIRS, return_list=False), "feed_list"),
        (lambda: io.DataLoader(PAIRS, batch_size=0), "at least 1"),
        (lambda: io.DataLoader(Stream(), shuffle=True), "its own order"),
        (lambda: io.DataLoader(PAIRS, batch_sampler=[[0]], batch_size=2), "goes without"),
    ],
)
def test_mistakes(mistake, words):
    with pytest.raises(ValueError, match=words):
        mistake()
