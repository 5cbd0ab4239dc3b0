"""A snapshot's contacts as packed rows on the host, and moving it between the host and GPUs."""

from dataclasses import replace

import numpy as np

from ovphysx.kernels.gpu.launcher import GpuLauncher
from ovphysx.kernels.launcher import Launcher
from ovphysx.model.table import Column, runs, starts
from ovphysx.runtime.states.contents import CONTACT_PARTS, Contents, column_of

PARTNER, NEXT, SENSED = (column_of("contact", member) for member in ("partner", "next", "sensed"))


def listed(heads: Column, bases: Column, contacts: Column) -> tuple[Column, Column]:
    """Follows every shape's list at once. Gives each contact's owner and row, by owner and then in its list's order.

    `bases` has the first row of each shape's world.
    """
    owner = np.flatnonzero(heads >= 0)
    at, owners, rows = heads[owner], [owner[:0]], [owner[:0]]
    while len(owner):
        owners.append(owner)
        rows.append(bases[owner] + at)
        at = contacts[rows[-1], NEXT]
        owner, at = owner[at >= 0], at[at >= 0]
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    return owner[order], np.concatenate(rows)[order]


def linked(contacts: Column, owners: Column, shape_counts: Column) -> tuple[Column, Column]:
    """Links contacts that are packed by owner. Gives the head of each shape's list, and each section's count."""
    counts = np.diff(np.searchsorted(owners, starts(shape_counts)))
    places, heads = runs(np.zeros_like(counts), counts), np.full((shape_counts.sum(), 1), -1, np.int32)
    is_first = np.ones(len(owners) + 1, bool)
    is_first[1:-1] = owners[1:] != owners[:-1]
    contacts[:, NEXT] = np.where(is_first[1:], -1, places + 1)
    heads[owners[is_first[:-1]], 0] = places[is_first[:-1]]
    return heads, counts


def packed(arrays: dict[str, Column], first: Column, shape_counts: Column) -> tuple[dict[str, Column], Column]:
    """The arrays with only those contacts that are in a list, and each section's count. Its own start at `first`."""
    owners, rows = listed(arrays["first_contact"][:, 0], np.repeat(first, shape_counts), arrays["contact"])
    kept = {name: arrays[name].take(rows, axis=0) for name in CONTACT_PARTS if name in arrays}
    if "contact_load" in kept:
        kept["contact_load"][kept["contact"][:, SENSED] == 0] = 0  # left over from other contacts
    kept["first_contact"], counts = linked(kept["contact"], owners, shape_counts)
    return arrays | kept, counts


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
