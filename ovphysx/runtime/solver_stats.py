"""How the last step came out, worked out on the host from the buffers that it left."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # it imports each of its parts at first use

from ovphysx.description import Floats
from ovphysx.geometry import poses
from ovphysx.kernels.solvers import Solver
from ovphysx.model.buffers.layout import Layout
from ovphysx.model.buffers.packing import contacts_of
from ovphysx.model.table import Column
from ovphysx.runtime.joint_gaps import joint_gaps, link_gaps
from ovphysx.tensors.flags import BodyFlag
from ovphysx.tensors.storage import Storage

_RESIDUALS = "primal_residual", "dual_residual", "complementarity_residual"


@dataclass(frozen=True)
class SolverStats:
    """Of all worlds together, in the stage's units. Of penetrations, speeds and gaps, an exact solver would leave 0."""

    contact_pairs: int = 0
    """Pairs of colliders that press on each other or overlap."""
    contact_points: int = 0
    """Their points that carry a force."""
    islands: int = 0
    """Groups of dynamic bodies that those pairs and joints connect. An articulation is one."""
    sleeping_bodies: int = 0
    mean_substeps: float = 0.0
    """Over the worlds that were solved, so not those that were held, frozen or asleep."""
    max_substeps: int = 0
    max_penetration: float = 0.0
    rms_penetration: float = 0.0
    max_normal_speed: float = 0.0
    """What is left of the relative speed along the normal, at the points that carry a force."""
    max_joint_gap: float = 0.0
    """How far a joint is open, along the axes that it locks. Under "soft_step", those of articulations cannot be."""
    mean_iterations: float = 0.0
    """A world's are summed over its substeps. Each substep of "soft_step" is one."""
    max_iterations: int = 0
    primal_residual: float = 0.0
    """This and the other two are the greatest that any substep ended with, or 0 if the solver has no tolerances."""
    dual_residual: float = 0.0
    complementarity_residual: float = 0.0
    unconverged_worlds: tuple[int, ...] = ()
    """Those that ran out of iterations in a substep before they met the tolerances, and kept their best iterate."""


class _Bodies:
    """In the world frame and in float64, with a last row that stands for whatever is static."""

    def __init__(self, storage: Storage, layout: Layout) -> None:
        self.flags = np.append(storage.download("body_flags"), int(BodyFlag.KINEMATIC))
        self.origins = storage.download("world")["origin"].astype(float)
        # The state of a kinematic body is its target, which may have been written since.
        state = np.where(layout.kinematic, storage.download("kinematic_start"), storage.download("state"))
        position = self.origins[layout.worlds] + state["position"] + state["residual"]
        self.pose = np.vstack([np.hstack([position, state["rotation"]]), poses.IDENTITY])
        centre, self.linear, self.angular = (
            np.vstack([rows, np.zeros(3)])
            for rows in (storage.download("body")["center"], state["linear"], state["angular"])
        )
        self.centre = self.pose[:, :3] + poses.rotate(self.pose[:, 3:], centre)

    def have(self, flags: BodyFlag) -> Column:
        return np.asarray(self.flags & flags != 0)

    def neither_has(self, pairs: Column, flags: BodyFlag) -> Column:
        return np.asarray(~self.have(flags)[pairs].any(axis=1))


def solver_stats(storage: Storage, layout: Layout, solver: Solver, dt: float, single_island: bool) -> SolverStats:
    with np.errstate(all="ignore"):  # a frozen world may hold what was written to it
        bodies, contacts = _Bodies(storage, layout), contacts_of(storage, layout)
        touching = (contacts["contact"]["normal_forces"] > 0).any(axis=1) | (contacts["contact"]["gap"] < 0)
        contact, shapes = contacts["contact"][touching], layout.shape_rows[contacts["shapes"][touching]]
        sides = layout.shape_bodies[shapes]
        softness, laws = storage.download("softness")[shapes], storage.download("contact_law")
        is_soft = (softness["stiffness"] > 0) | (laws["is_soft"][softness["law_row"]] != 0)
        is_rigid = ~is_soft.any(axis=1)  # a compliant one is meant to give
        depths = np.maximum(-contact["gap"][is_rigid].astype(float), 0)

        # What has been written since the step is no fault of the solver's, and neither is a bounce.
        speeds = _opening_speeds(bodies, sides, contact, dt)
        is_solved = bodies.neither_has(sides, BodyFlag.EDITED)
        bounces = (storage.download("surface")["restitution"][shapes].max(axis=1, keepdims=True) > 0) & (speeds > 0)
        speeds = speeds[(contact["normal_forces"] > 0) & (is_rigid & is_solved)[:, None] & ~bounces]

        joined = layout.joints.bodies
        holds = (storage.download("joint_state")["broken"] == 0) & bodies.neither_has(joined, BodyFlag.DISABLED)
        gaps = joint_gaps(storage, bodies.pose, bodies.origins)[holds & bodies.neither_has(joined, BodyFlag.DISPLACED)]
        if solver.has_free_links and len(links := layout.robots.links):
            is_in_place = bodies.neither_has(links, BodyFlag.DISPLACED | BodyFlag.DISABLED)
            gaps = np.append(gaps, link_gaps(storage, layout, bodies.pose, bodies.origins)[is_in_place])

    steps = storage.download("world_step")[:-1]
    solved = np.flatnonzero(steps["active"])
    substeps = steps["substeps"][solved]
    return SolverStats(
        contact_pairs=len(np.unique(shapes, axis=0)),  # a mesh may be touched in several directions
        contact_points=int((contact["normal_forces"] > 0).sum()),
        islands=_islands(bodies, layout, np.vstack([sides, joined[holds]]), single_island),
        sleeping_bodies=int(bodies.have(BodyFlag.ASLEEP).sum()),
        mean_substeps=float(substeps.sum() / max(len(substeps), 1)),
        max_substeps=int(substeps.max(initial=0)),
        max_penetration=_greatest(depths),
        rms_penetration=float(np.sqrt(depths @ depths / max(len(depths), 1))),
        max_normal_speed=_greatest(np.abs(speeds)),
        max_joint_gap=_greatest(gaps),
        **_convergence(storage, solver, solved, substeps),
    )


def _convergence(storage: Storage, solver: Solver, solved: Column, substeps: Column) -> dict[str, Any]:
    """A solver that stops at tolerances keeps a field `convergence`. Any other takes all of its iterations."""
    figures: dict[str, Any] = {}
    if "convergence" in storage.fields:
        found = storage.download("convergence")[solved]
        figures = {name: _greatest(found[name]) for name in _RESIDUALS}
        figures["unconverged_worlds"] = tuple(solved[found["has_failed"] != 0].tolist())
        iterations = found["iterations"].astype(np.int64)
    else:
        each = storage.download("settings")["iterations"][0] if solver.iterations else 1
        iterations = substeps.astype(np.int64) * each
    mean = float(iterations.sum() / max(len(iterations), 1))
    return figures | {"mean_iterations": mean, "max_iterations": int(iterations.max(initial=0))}


def _greatest(values: Floats) -> float:
    return float(values[np.isfinite(values)].max(initial=0)) + 0.0


def _opening_speeds(bodies: _Bodies, sides: Column, contact: Column, dt: float) -> Floats:
    """[contacts, 4]. Their points were found in the middle of the step, so the centres are taken there too."""
    a, b = sides.T[:, :, None]
    centre = bodies.centre - dt / 2 * bodies.linear
    own = bodies.linear[a] + np.cross(bodies.angular[a], contact["points"])
    other = bodies.linear[b] + np.cross(bodies.angular[b], centre[a] - centre[b] + contact["points"])
    return np.asarray(((own - other) * contact["normal"][:, None]).sum(axis=2))


def _islands(bodies: _Bodies, layout: Layout, pairs: Column, single_island: bool) -> int:
    moves = ~bodies.have(BodyFlag.KINEMATIC | BodyFlag.DISABLED)
    if single_island:
        return len(np.unique(layout.worlds[moves[:-1]]))
    links = layout.robots.links
    pairs = np.vstack([pairs, np.column_stack([links[:, :1].repeat(links.shape[1]), links.ravel()])])
    one, other = pairs[moves[pairs].all(axis=1)].T
    graph = scipy.sparse.coo_array((np.ones(len(one), bool), (one, other)), shape=(len(moves), len(moves)))
    return len(np.unique(scipy.sparse.csgraph.connected_components(graph, directed=False)[1][moves]))
