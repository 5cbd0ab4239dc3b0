"""What loads without complaint, but usually ruins a simulation. Each line starts with a prim path."""

from collections.abc import Callable, Iterator

import numpy as np

from ovphysx.cli.batch import Scene
from ovphysx.cli.inspection.contacts import JointAnalysis, touching_pairs
from ovphysx.description import Floats, SceneDescription
from ovphysx.geometry import poses
from ovphysx.model.table import Column

_LISTED = 20  # of each kind

_GYRATION = (1 / 30, 5.0)  # the radius of gyration over the colliders' reach, which for a real body is below 1
_TOUCHING_MASS_RATIO, _MASS_RATIO = 500, 10_000
_OVERLAP = 0.05  # of the smaller collider's size
_NEAR = 1e-3  # likewise: a gap that is as good as none

# Wide enough for most things on Earth, and too narrow for a mix-up of metres and centimetres.
_GRAVITY = (0.3, 300.0)  # m/s²
_WIDTH = (1e-3, 50.0)  # m
_DENSITY = (1e-2, 1e8)  # kg/m³


def pitfalls(scene: Scene) -> list[str]:
    description = scene.description
    reach, touching, joints = _reach(description), touching_pairs(description), JointAnalysis(description)
    touching = touching.take(joints.may_touch(touching.colliders))
    stuck = joints.is_stuck(touching.colliders, touching.normals, touching.points)
    overlapping = ~stuck & (touching.depths > _OVERLAP * touching.sizes)
    return [
        *_suspicious_units(scene, reach),
        *_inertia_out_of_scale(description, reach),
        *_mass_ratios(description, joints, touching.colliders[~stuck]),
        *_overlaps(description, touching.colliders[overlapping], touching.depths[overlapping]),
        *_stuck_contacts(description, touching.colliders[stuck & (touching.depths > -_NEAR * touching.sizes)]),
    ]


def _suspicious_units(scene: Scene, reach: Floats) -> Iterator[str]:
    """Judges the median body, since a mistake of units affects all bodies."""
    description = scene.description
    if len(description.bodies) and not scene.stage.HasAuthoredMetadata("metersPerUnit"):
        yield "/: suspicious units: metersPerUnit is not authored, so lengths are read as centimetres"
    meters, kilograms = description.meters_per_unit, description.kilograms_per_unit
    advice = f"check metersPerUnit, which is {meters:g}"
    gravity = np.linalg.norm(description.gravity) * meters
    if gravity and _outside(gravity, _GRAVITY):
        yield f"/: suspicious units: gravity is {gravity:.3g} m/s²; {advice}"

    solid = ~description.bodies["kinematic"] & (reach > 0)
    if not solid.any():
        return
    bodies, widths = description.bodies[solid], 2 * reach[solid] * meters
    densities = bodies["mass"] * kilograms / _volumes(description)[solid] / meters**3
    if _outside(widths[row := _middle(widths)], _WIDTH):
        yield f"{bodies['path'][row]}: suspicious units: this typical body is {widths[row]:.3g} m across; {advice}"
    if _outside(densities[row := _middle(densities)], _DENSITY):
        yield (
            f"{bodies['path'][row]}: suspicious units: this typical body has about {densities[row]:.1g} kg/m³; "
            f"{advice}, and kilogramsPerUnit, which is {kilograms:g}"
        )


def _inertia_out_of_scale(description: SceneDescription, reach: Floats) -> Iterator[str]:
    bodies = description.bodies
    gyration = np.sqrt(bodies["principal_inertia"].sum(axis=1) / (2 * bodies["mass"]))
    rows = np.flatnonzero(~bodies["kinematic"] & (reach > 0))
    return _lines(
        rows[_outside(gyration[rows] / reach[rows], _GYRATION)],
        lambda row: (
            f"{bodies['path'][row]}: inertia out of scale: it puts the mass {gyration[row]:.3g} from its centre, "
            f"and the colliders reach {reach[row]:.3g}"
        ),
        "bodies have an inertia out of scale",
    )


def _mass_ratios(description: SceneDescription, joints: JointAnalysis, colliders: Column) -> Iterator[str]:
    """Checks the mass ratios of bodies that touch, and that of the heaviest body to the lightest.

    Links are left out: what a contact has to move there is not the link's own mass.
    """
    bodies, owners = description.bodies, description.colliders["body"]
    mass = np.where(joints.is_immovable | (joints.robot >= 0), np.nan, np.append(bodies["mass"], np.nan))
    pairs = owners[colliders]
    pairs = np.take_along_axis(pairs, np.argsort(-mass[pairs], axis=1), axis=1)
    pairs = pairs[mass[pairs[:, 0]] > _TOUCHING_MASS_RATIO * mass[pairs[:, 1]]]
    if len(solid := owners[np.isfinite(mass[owners])]):
        heaviest, lightest = solid[mass[solid].argmax()], solid[mass[solid].argmin()]
        if mass[heaviest] > _MASS_RATIO * mass[lightest]:
            pairs = np.vstack([pairs, [heaviest, lightest]])
    heavy, light = np.unique(pairs, axis=0).T
    ratios = mass[heavy] / mass[light]
    return _lines(
        np.argsort(-ratios, kind="stable"),
        lambda row: (
            f"{bodies['path'][heavy[row]]}: extreme mass ratio: "
            f"it is {ratios[row]:,.0f} times as heavy as {bodies['path'][light[row]]}"
        ),
        "pairs have an extreme mass ratio",
    )


def _overlaps(description: SceneDescription, colliders: Column, depths: Floats) -> Iterator[str]:
    """Reports each overlapping pair of bodies, or of a body and a static collider, once, at its greatest depth."""
    owners, bodies = description.colliders["body"], description.bodies
    names = np.concatenate([bodies["path"], description.colliders["path"]])
    pairs = np.where(owners >= 0, owners, len(bodies) + np.arange(len(owners)))[colliders]
    return _lines(
        np.sort(np.unique(pairs, axis=0, return_index=True)[1]),
        lambda row: f"{names[pairs[row, 0]]}: starts inside {names[pairs[row, 1]]}, overlapping by {depths[row]:.3g}",
        "pairs start inside each other",
    )


def _stuck_contacts(description: SceneDescription, colliders: Column) -> Iterator[str]:
    names = description.colliders["path"][np.unique(colliders, axis=0)]
    return _lines(
        np.arange(len(names)),
        lambda row: (
            f"{names[row, 0]}: cannot be pushed off {names[row, 1]}: "
            "no degree of freedom moves it along their normal, so that contact is left out, with its friction"
        ),
        "contacts are left out",
    )


def _reach(description: SceneDescription) -> Floats:
    """For each body, a bound on how far its colliders extend from its centre of mass; 0 if it has none."""
    colliders = description.colliders[description.colliders["body"] >= 0]
    arms = description.bodies["com_pose"][colliders["body"], :3] - colliders["pose"][:, :3]
    arms = poses.rotate(poses.conjugate(colliders["pose"][:, 3:]), arms)
    reach = np.zeros(len(description.bodies))
    np.maximum.at(reach, colliders["body"], np.linalg.norm(np.abs(arms) + _half_extents(colliders), axis=1))
    return reach


def _volumes(description: SceneDescription) -> Floats:
    """Returns each body's volume from its colliders' bounding boxes. A sheet is at least 1 % as thick as wide."""
    half = _half_extents(description.colliders)
    volumes = 8 * np.maximum(half, half.max(axis=1, keepdims=True) / 100).prod(axis=1)
    return np.bincount(description.colliders["body"] + 1, volumes, len(description.bodies) + 1)[1:].astype(float)


def _half_extents(colliders: Column) -> Floats:
    return np.asarray((colliders["half_extents"] + colliders["radius"][:, None]) * colliders["stretch"])


def _middle(values: Floats) -> int:
    return int(np.argsort(values, kind="stable")[len(values) // 2])


def _outside(values: Floats | np.floating, bounds: tuple[float, float]) -> Column:
    return np.asarray((values < bounds[0]) | (values > bounds[1]))


def _lines(rows: Column, line: Callable[[int], str], rest: str) -> Iterator[str]:
    yield from map(line, rows[:_LISTED].tolist())
    if len(rows) > _LISTED:
        yield f"/: at least {len(rows) - _LISTED:,} more {rest}"
