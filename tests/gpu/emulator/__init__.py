"""A GPU without a GPU: the CUDA source compiled for the host, behind a stand-in for CuPy."""
