"""A convolution is a product with a view of windows, which is neither written out nor copied."""

import numpy as np
import pytest
from compiler.schedules import checked_schedule, steps_in
from engines.test_native import schedule_of
from gpu_checks import assert_agrees, signed
from helpers import assert_close, build, random, run

import staticad as sd
from staticad.compiler.kernels import Call, Region
from staticad.compiler.summary import kind_of

F = sd.nn.functional


def with_gradients(convolve, **options):
    def everything(x, w):
        y = convolve(sd.tanh(x), w, **options)
        return [y, *sd.autograd.grad(sd.sum(y * y), [x, w])]

    return everything


@pytest.mark.parametrize(
    ("convolve", "shape", "kernel", "options"),
    [
        (F.conv1d, (1, 1, 100_000), (1, 1, 1001), {}),
        (F.conv2d, (1, 1, 512, 512), (1, 1, 31, 31), {}),
        (F.conv2d, (2, 256, 256, 3), (3, 1, 31, 31), {"groups": 3, "stride": 2, "data_format": "NHWC"}),
        (F.conv3d, (1, 4, 40, 40, 40), (4, 4, 7, 7, 7), {}),
        (F.conv3d, (1, 40, 40, 40, 16), (16, 16, 7, 7, 7), {"stride": 2, "data_format": "NDHWC"}),
    ],
)
def test_code_and_memory_do_not_grow_with_the_taps(convolve, shape, kernel, options):
    x = random(*shape)
    _, outputs = build(with_gradients(convolve, padding="SAME", **options), x, random(*kernel))
    schedule = schedule_of(outputs)
    assert len(steps_in(schedule, Call)) < 60
    assert schedule.workspace_bytes < 20 * x.nbytes


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_a_few_images_go_through_the_whole_step_one_by_one(data_format):
    x = random(8, 32, 32, 32)
    schedule = checked_schedule(with_gradients(F.conv2d, padding=1, data_format=data_format), x, random(32, 32, 3, 3))
    assert [(region.rows, region.tile) for region in steps_in(schedule, Region) if region.scratch_bytes] == [(8, 1)]


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_strides_in_tiles_of_an_unknown_batch(data_format):
    def everything(x):
        return with_gradients(F.conv2d, stride=2, padding=1, data_format=data_format)(x, sd.to_tensor(w))

    w = random(10, 6, 3, 3)
    checked_schedule(everything, random(70, 6, 6, 6), rows=[70, 1, 0])


def test_a_long_float32_sum_over_windows_keeps_its_precision():
    x, w = random(1, 300, 200, 8), random(16, 8, 2, 2)
    everything = with_gradients(F.conv2d, data_format="NHWC")
    assert_close(run(everything, x.astype("float32"), w.astype("float32"))[2], run(everything, x, w)[2], 2e-6)


def small_network(x, w):
    y = F.max_pool2d(F.conv2d(x, w, stride=2, padding=1), 3, 2, 1)
    y = F.interpolate(F.conv2d_transpose(F.avg_pool2d(y, 2, 1), w, stride=2), scale_factor=1.5, mode="bilinear")
    return [y, *sd.autograd.grad(sd.sum(sd.sin(y)), [x, w])]


def test_a_network_on_a_gpu(gpu):
    assert_agrees(gpu, small_network, signed(4, 16, 30, 30), signed(16, 16, 3, 3) / 8)


@pytest.mark.exhaustive
def test_a_network_on_paddle():
    pytest.importorskip("paddle")
    volume = signed(2, 4, 5, 4, 4)
    volume[0, 0, 0, 0, 0] = np.inf  # It makes the masks matter.
    for function, *arrays in [
        (small_network, signed(2, 2, 9, 8), signed(3, 2, 3, 3)),
        (with_gradients(F.conv3d, stride=2, padding=1, groups=2), volume, signed(4, 2, 3, 3, 3)),
        (lambda x, w: [F.conv3d_transpose(x, w, stride=2)], volume, signed(4, 2, 3, 3, 3)),
    ]:
        for got, want in zip(*(run(function, *arrays, engine=name) for name in ("paddle", "numpy")), strict=True):
            assert_close(got, want)


def test_an_image_is_computed_inside_its_padding():
    schedule = checked_schedule(lambda x: [F.pad(sd.tanh(x), [1, 1, 2, 2]) @ random(44, 20)], random(8, 3, 42, 42))
    copies = [call for call in steps_in(schedule, Call) if kind_of(call) == "copy"]
    assert copies
    assert not [call for call in copies if call.views[0].shape[-2:] in [(42, 42), (42, 44), (46, 42)]]
