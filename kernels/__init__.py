"""The kernel sources, and the launchers that run them on a CPU or a GPU."""
