"""Two GPUs without a GPU: the real CuPy, on a CUDA that is made of host memory and the host's compiler."""
