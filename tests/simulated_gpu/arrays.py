"""An array that, like CuPy's, works with NumPy's functions but refuses to become a NumPy array by itself."""

import numpy as np


def _unwrapped(x):
    return x.data if isinstance(x, GpuArray) else type(x)(map(_unwrapped, x)) if type(x) in (list, tuple) else x


def _wrapped(x):
    return tuple(map(_wrapped, x)) if isinstance(x, tuple) else GpuArray(np.asarray(x))


class GpuArray:
    def __init__(self, data, gpu=0):
        self.data, self.gpu = data, gpu
        self.shape, self.strides, self.dtype = data.shape, data.strides, data.dtype
        self.ndim, self.size = data.ndim, data.size

    def __dlpack_device__(self):
        return 2, self.gpu

    def __array__(self, *args, **kwargs):
        raise TypeError("an array on a GPU is never copied to the host implicitly")

    def __array_function__(self, function, types, args, kwargs):
        assert set(types) == {GpuArray}
        return _wrapped(function(*_unwrapped(args), **kwargs))

    def __array_ufunc__(self, ufunc, method, *args):
        return _wrapped(getattr(ufunc, method)(*_unwrapped(args)))

    def __getitem__(self, index):
        return _wrapped(self.data[index])

    def __setitem__(self, index, value):
        self.data[index] = value.data

    def all(self):
        return self.data.all()

    def copy(self):
        return GpuArray(self.data.copy())

    def view(self, dtype):
        return GpuArray(self.data.view(dtype))

    def reshape(self, *shape):
        return GpuArray(self.data.reshape(*shape))
