"""NumPy does the work of cuBLAS and cuSOLVER, in the order of the current stream."""

import ctypes

import numpy as np

from .machine import machine


def replace(cupy, patch):
    def queued(function, shape_of):
        def call(a, b):
            if not (isinstance(a, cupy.ndarray) and isinstance(b, cupy.ndarray)):
                raise TypeError(f"{function.__name__} takes CuPy arrays, not {type(a)} and {type(b)}")
            result = cupy.empty(shape_of(a, b), np.result_type(a.dtype, b.dtype))
            target, *operands = map(_memory_of, (result, a, b))

            def work():
                with np.errstate(all="ignore"):
                    target[...] = function(*operands)

            machine.submit(cupy.cuda.get_current_stream().ptr, work)
            return result

        return call

    patch.setattr(cupy.ndarray, "__matmul__", queued(np.matmul, _shape_of_product))
    patch.setattr(cupy.linalg, "solve", queued(np.linalg.solve, _shape_of_solution))


def _shape_of_product(a, b):
    return np.matmul(np.zeros(a.shape, bool), np.zeros(b.shape, bool)).shape


def _shape_of_solution(a, b):
    if a.shape[:-1] != b.shape[:-1]:  # CuPy's does not broadcast
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    return b.shape


def _memory_of(array):
    """Like queued work on a GPU, this does not keep the array alive."""
    first = np.frombuffer((ctypes.c_char * array.itemsize).from_address(array.data.ptr), array.dtype)
    return np.lib.stride_tricks.as_strided(first, array.shape, array.strides)
