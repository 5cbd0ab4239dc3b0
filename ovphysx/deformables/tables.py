"""One type of deformable as rows of the kernels' fields, which count from its own first."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ovphysx.deformables import DeformableType, Floats, Indices
from ovphysx.deformables.rest_shapes import hinges, masses, stretching
from ovphysx.geometry.arrays import distinct_rows, runs, starts_of
from ovphysx.geometry.mesh import hilbert_keys
from ovphysx.geometry.simplices import edges_of, measures, outer_faces
from ovphysx.geometry.surface import Surface, components
from ovphysx.tensors.deformable_records import ELEMENT_WORDS, RUN
from ovphysx.tensors.storage import host_rows


class Tables(NamedTuple):
    rows: dict[str, NDArray[Any]]  # by field
    surface: Indices  # its outer faces, or else its elements
    order: Indices  # of those in its patches


_TABLES: WeakKeyDictionary[DeformableType, Tables] = WeakKeyDictionary()


def tables_of(kind: DeformableType) -> Tables:
    if kind not in _TABLES:
        _TABLES[kind] = _made(kind)
    return _TABLES[kind]


def padded(count: Any) -> Any:
    """To whole runs."""
    return -(-count // RUN) * RUN


def _made(kind: DeformableType) -> Tables:
    surface = outer_faces(kind.elements) if kind.dimension == 3 else kind.elements
    is_sheet = kind.dimension > 1
    order = (
        np.argsort(hilbert_keys(kind.rest[surface].mean(axis=1)), kind="stable")
        if is_sheet
        else np.arange(len(surface))
    )
    patch, facet = _patches(kind.rest, surface[order])
    groups = stretching(kind), hinges(kind)
    rest, corner = _rest_particles(kind, [corners for corners, _ in groups])
    row = host_rows("deformable_type", 1)
    row["particle_count"], row["first_hinge"], row["patch_count"] = (
        len(kind.rest),
        padded(len(groups[0][0])),
        len(patch) * kind.collides,
    )
    row["spacing"] = measures(kind.rest, edges_of(surface).reshape(-1, 2)).mean() if kind.dimension else 2 * kind.radius
    for name in ("dimension", "density", "radius", "most_rate", "self_collision", "has_gravity"):
        row[name] = getattr(kind, name)
    element_run = np.concatenate([_element_runs(*group) for group in groups])
    rows = {"deformable_type": row, "rest_particle": rest, "particle_corner": corner, "element_run": element_run}
    return Tables(rows | {"patch": patch, "facet": facet}, surface, order)


def _element_runs(corners: Indices, shapes: Floats) -> NDArray[np.float32]:
    """The last element fills its run."""
    rows = np.minimum(np.arange(padded(len(corners))), len(corners) - 1)
    words = np.zeros((len(rows), ELEMENT_WORDS), np.float32)
    words.view(np.int32)[:, : corners.shape[1]], words[:, 4 : 4 + shapes.shape[1]] = corners[rows], shapes[rows]
    return words.reshape(-1, RUN, ELEMENT_WORDS).swapaxes(1, 2).reshape(-1, RUN * ELEMENT_WORDS)


def _rest_particles(kind: DeformableType, groups: list[Indices]) -> tuple[NDArray[np.void], NDArray[np.int32]]:
    """With each one's list of the elements' corners that push it. A run's lists are as long as its longest."""
    count, first = len(kind.rest), starts_of(padded(np.array([len(group) for group in groups])))
    particles = np.concatenate([group.ravel() for group in groups])
    corners = np.concatenate(
        [
            (4 * (start + np.arange(len(group)))[:, None] + np.arange(group.shape[1])).ravel()
            for start, group in zip(first, groups, strict=True)
        ]
    )
    rest = host_rows("rest_particle", padded(count))
    rest["position"][:count], rest["mass"] = kind.rest, np.append(masses(kind), np.ones(len(rest) - count))
    rest["piece"][:count] = (
        components(count, edges_of(kind.elements).reshape(-1, 2)) if kind.dimension else np.arange(count)
    )
    rest["corner_count"] = np.bincount(particles, minlength=len(rest))
    sizes = RUN * rest["corner_count"].reshape(-1, RUN).max(axis=1)
    rest["first_corner"] = (starts_of(sizes)[:, None] + np.arange(RUN)).ravel()
    owner, place = runs(rest["corner_count"].astype(np.intp))
    lists = np.zeros(sizes.sum(), np.int32)
    lists[rest["first_corner"][owner] + RUN * place] = corners[np.argsort(particles, kind="stable")]
    return rest, lists


def _patches(rest: Floats, surface: Indices) -> tuple[NDArray[np.void], NDArray[np.void]]:
    """Each run of the surface is a patch. A vertex or an edge goes to the first that has it."""
    owners, size = np.arange(len(surface)) // RUN, surface.shape[1]
    patch = host_rows("patch", owners[-1] + 1)
    edges = edges_of(surface) if size > 1 else surface[:, None]
    facets: list[Indices] = []
    for kind, parts in enumerate((surface[:, :, None], edges, surface[:, None] if size == 3 else surface[:0, None])):
        listed = parts.reshape(-1, parts.shape[2])
        kept = np.sort(distinct_rows(*np.sort(listed, axis=1).T)[0]) if len(listed) else np.zeros(0, np.intp)
        counts = np.bincount(owners[kept // parts.shape[1]], minlength=len(patch))
        patch["first"][:, kind], patch["count"][:, kind] = sum(map(len, facets)) + starts_of(counts), counts
        facets.append(listed[kept][:, np.minimum(np.arange(3), listed.shape[1] - 1)])
    patch["neighbours"] = -1
    if size == 3:
        _find_neighbours(patch, rest, surface)
    facet = host_rows("facet", sum(map(len, facets)))
    facet["particles"] = np.concatenate(facets)
    return patch, facet


def _find_neighbours(patch: NDArray[np.void], rest: Floats, triangles: Indices) -> None:
    """The nearest of those that are at most two edges away, and itself."""
    count, owners = len(patch), np.arange(len(triangles)) // RUN
    joined = Surface(rest, triangles, owners).edge_pairs() // (3 * RUN)
    links = np.unique(np.vstack([joined, joined[:, ::-1], np.arange(count).repeat(2).reshape(-1, 2)]), axis=0)
    degrees = np.bincount(links[:, 0])
    link, place = runs(degrees[links[:, 1]])
    own, bridge = links[link].T
    other = links[starts_of(degrees)[bridge] + place, 1]
    centres = (
        np.add.reduceat(rest[triangles].mean(axis=1), np.arange(0, len(triangles), RUN)) / np.bincount(owners)[:, None]
    )
    apart, near, far = (
        np.linalg.norm(centres[a] - centres[b], axis=1) for a, b in ((own, other), (own, bridge), (bridge, other))
    )
    order = np.lexsort(((near + far) * (near * far > 0), other, apart, own))
    best = order[np.append(True, np.diff((own * count + other)[order]) != 0)]
    rank = runs(np.bincount(own[best]))[1]
    best, rank = best[rank < RUN], rank[rank < RUN]
    patch["neighbours"][own[best], rank], patch["bridges"][own[best], rank] = other[best], bridge[best]
