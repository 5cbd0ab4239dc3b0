"""Taking one body out of the contacts that its world remembers."""

import numpy as np

from ovphysx.model.buffers.layout import Layout
from ovphysx.model.table import Column
from ovphysx.tensors.storage import Storage


def part_from_contacts(storage: Storage, layout: Layout, body: int) -> Column:
    """Returns the bodies that it was in contact with. Only its own world's lists come to the host."""
    memory, world = storage.memory, int(layout.worlds[body])
    start, size = (int(storage.member("world", name)[world, 0]) for name in ("first_contact", "contact_capacity"))
    first_shape, end_shape = layout.first_shape[world : world + 2].tolist()
    stored_heads = storage["first_contact"][first_shape:end_shape]
    stored_links, stored_partners = (
        storage.member("contact", name)[start : start + size, 0] for name in ("next", "partner")
    )
    heads, links, partners = (np.array(memory.to_host(part)) for part in (stored_heads, stored_links, stored_partners))

    owner, slot = _entries(heads, links)
    sides = layout.shape_bodies[np.stack([first_shape + owner, partners[slot]])]
    kept = (sides != body).all(axis=0)
    owner, slot = owner[kept], slot[kept]
    is_head = np.diff(owner, prepend=-1) != 0
    heads[:] = -1
    heads[owner[is_head]], links[slot] = slot[is_head], np.roll(np.where(is_head, -1, slot), -1)
    stored_heads[...], stored_links[...] = memory.xp.asarray(heads), memory.xp.asarray(links)
    return np.setdiff1d(sides[:, ~kept], [-1, body])


def _entries(heads: Column, links: Column) -> tuple[Column, Column]:
    """The list and the slot of every entry, list by list and each in its order."""
    owner, at = np.arange(len(heads)), heads
    owners, slots = [owner[:0]], [owner[:0]]
    while len(owner := owner[at >= 0]):
        owners.append(owner)
        slots.append(at[at >= 0])
        at = links[slots[-1]]
    order = np.argsort(np.concatenate(owners), kind="stable")
    return np.concatenate(owners)[order], np.concatenate(slots)[order]
