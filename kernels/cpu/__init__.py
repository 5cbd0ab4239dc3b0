"""The kernels as threaded SIMD code. Start at `launcher`."""
