"""Moving a snapshot between the host and GPUs."""

from dataclasses import replace

from ovphysx.kernels.gpu.launcher import GpuLauncher
from ovphysx.kernels.launcher import Launcher
from ovphysx.model.table import starts
from ovphysx.runtime.states.contacts import packed
from ovphysx.runtime.states.contents import Contents


def place_of(launcher: Launcher | None) -> tuple[str, int] | None:
    """None for the host. Scenes share arrays only if they share a stream, which is all that orders their work."""
    return (launcher.name, launcher.stream.ptr) if isinstance(launcher, GpuLauncher) else None


def on_host(contents: Contents) -> Contents:
    """Waits for the GPU that they are on."""
    if (gpu := contents.gpu) is None:
        return contents
    with gpu.active():
        arrays = {name: gpu.to_host(array) for name, array in contents.arrays.items()}
    arrays, counts = packed(arrays, starts(contents.contact_counts)[:-1], contents.outline.counts["shape"])
    return replace(contents, arrays=arrays, contact_counts=counts, gpu=None)


def on_gpu(contents: Contents, gpu: Launcher) -> Contents:
    """From the host. The launcher must be active."""
    return replace(contents, arrays={name: gpu.xp.asarray(array) for name, array in contents.arrays.items()}, gpu=gpu)
