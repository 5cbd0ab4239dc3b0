"""`ovphysx inspect`, which summarises a scene and shows each articulation as a tree of links."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ovphysx.cli import options, output
from ovphysx.cli.batch import Scene
from ovphysx.cli.inspection.pitfalls import pitfalls
from ovphysx.deformables import KINDS
from ovphysx.deformables.rest_shapes import rest_rate, volumes
from ovphysx.description import Articulation, SceneDescription, ShapeKind
from ovphysx.model.buffers.packing import needed_capabilities
from ovphysx.model.model import Model
from ovphysx.model.solver_choice import Choice
from ovphysx.model.structure.sources import with_source
from ovphysx.tensors.errors import PhysXValueError, first_few
from ovphysx.tensors.flags import AxisKind

_LISTED_ARTICULATIONS = 5
_KINDS = {AxisKind.SLIDE: "slide", AxisKind.HINGE: "hinge", AxisKind.BALL: "ball", AxisKind.BALL_REST: "ball"}
_FIGURES = ("position", "lower", "upper", "stiffness", "damping", "max_force")
_DEEPEST = 24  # levels that are indented; a rope has hundreds


def inspect(
    scene_file: options.SceneFile,
    as_json: options.Json = False,
    fixed_base: options.FixedBase = False,
    solver: options.Solver = None,
) -> None:
    """Show the physics in a scene, all that would not be simulated as authored, and what usually ruins a simulation."""
    scene = Scene(scene_file, fixed_base, solver)
    warnings = [*scene.warnings, *_refusals(scene), *pitfalls(scene)]
    summary = {"scene": scene_file} | _solver(scene.choice) | _summary(scene.description) | {"warnings": warnings}
    (output.print_json if as_json else _print)(summary)


def _solver(choice: Choice) -> dict[str, Any]:
    solver = choice.solver
    return {
        "solver": solver.name,
        "solver_iterations": (choice.iterations or solver.iterations) if solver.iterations else None,
        "solver_options": {option.name: choice.options[option.attribute] for option in solver.options},
    }


def _refusals(scene: Scene) -> Iterator[str]:
    """Why the solver would not run the file as one world."""
    model, solver = with_source(Model(), scene.description, "", 1), scene.choice.solver
    try:
        solver.require(needed_capabilities(model.bodies, model.shapes, model.joints, model.mechanisms))
        solver.require_room(0, len(model.bodies))
    except PhysXValueError as error:
        yield f"/: {error}"


def _summary(description: SceneDescription) -> dict[str, Any]:
    bodies, colliders = description.bodies, description.colliders
    colliders = colliders[colliders["kind"] != ShapeKind.DEFORMABLE]
    static, *owned = np.bincount(colliders["body"] + 1, minlength=len(bodies) + 1).tolist()
    return {
        "bodies": len(bodies),
        "colliders": len(colliders),
        "joints": description.joint_count,
        "articulations": len(description.articulations),
        "kinematic_bodies": int(bodies["kinematic"].sum()),
        "static_colliders": static,
        "shapes": {ShapeKind(kind).name.lower(): count for kind, count in Counter(colliders["kind"].tolist()).items()},
        "up_axis": description.up_axis,
        "meters_per_unit": description.meters_per_unit,
        "kilograms_per_unit": description.kilograms_per_unit,
        "gravity": description.gravity.tolist(),
        "steps_per_second": description.steps_per_second,
        "rigid_bodies": [
            {"path": path, "kinematic": kinematic, "mass": mass, "colliders": count}
            for (path, kinematic, mass), count in zip(
                bodies[["path", "kinematic", "mass"]].tolist(), owned, strict=True
            )
        ],
        "deformables": [
            {
                "path": each.path,
                "kind": KINDS[each.type.dimension],
                "nodes": len(each.positions),
                "elements": len(each.type.elements),
                "mass": each.type.density * float(volumes(each.type).sum()),
                "microstep_rate": min(rest_rate(each.type, each.material), each.type.most_rate),
            }
            for each in description.deformables
        ],
        "articulation_trees": [summarize(robot, description) for robot in description.articulations],
        "constraint_joints": description.joints["path"].tolist(),
        "mechanisms": [
            {
                "path": each.path,
                "actuators": each.type.outline.actuator_names,
                "tendons": [tendon.name for tendon in each.type.tendons if tendon.kind],
                "equalities": each.type.outline.equality_names,
                "sensors": each.type.outline.sensor_names,
                "keyframes": each.type.outline.keyframe_names,
            }
            for each in description.mechanisms
        ],
        "remarks": description.remarks,
    }


def _print(summary: dict[str, Any]) -> None:
    shapes = "".join(f"; {count:,} {kind}" for kind, count in summary["shapes"].items())
    rate, iterations = summary["steps_per_second"], summary["solver_iterations"]
    facts = {
        "Scene": summary["scene"],
        "Units": f"{summary['meters_per_unit']:g} m, {summary['kilograms_per_unit']:g} kg, {summary['up_axis']} up",
        "Gravity": ", ".join(f"{component:zg}" for component in summary["gravity"]),
        "Step rate": f"{rate:g} Hz" if rate else "not authored",
        "Solver": summary["solver"] + (f", at most {output.counted(iterations, 'iteration')}" if iterations else ""),
        "Bodies": f"{summary['bodies']:,} ({summary['kinematic_bodies']:,} kinematic)",
        "Colliders": f"{summary['colliders']:,} ({summary['static_colliders']:,} static){shapes}",
        "Joints": f"{summary['joints']:,}",
        "Articulations": f"{summary['articulations']:,}",
        "Warnings": f"{len(summary['warnings']):,}",
    }
    output.print_facts(facts.items())
    output.print_bodies(("Body", "Mass", "Colliders"), summary["rigid_bodies"], _row)
    _print_trees(summary["articulation_trees"])
    output.print_bodies(
        ("Deformable", "Kind", "Nodes", "Mass", "Microsteps/s"), summary["deformables"], _deformable_row
    )
    for mechanism in summary["mechanisms"][:_LISTED_ARTICULATIONS]:
        for kind, names in mechanism.items():
            if kind != "path" and names:
                one = kind.replace("ies", "y").removesuffix("s")
                output.say(f"{mechanism['path']} has {output.counted(len(names), one, kind)}: {first_few(names)}")
    for remark in summary["remarks"]:
        output.say(f"remark: {remark}")
    for warning in summary["warnings"]:
        output.say(f"warning: {warning}")


def _print_trees(trees: list[dict[str, Any]]) -> None:
    for tree in trees[:_LISTED_ARTICULATIONS]:
        output.say(
            f"{tree['path']}: {'fixed' if tree['fixed_base'] else 'floating'} base, "
            f"{output.counted(len(tree['links']), 'link')}, {output.counted(tree['dof_count'], 'DOF')}, "
            f"self-collision {'on' if tree['self_collision'] else 'off'}"
        )
        output.say("\n".join(tree_lines(tree)) + "\n")
    if len(trees) > _LISTED_ARTICULATIONS:
        output.say(f"{len(trees) - _LISTED_ARTICULATIONS:,} more are left out here; --json lists every articulation.")


def _row(body: dict[str, Any]) -> tuple[str, ...]:
    return body["path"], "kinematic" if body["kinematic"] else f"{body['mass']:.4g}", str(body["colliders"])


def _deformable_row(own: dict[str, Any]) -> tuple[str, ...]:
    return own["path"], own["kind"], f"{own['nodes']:,}", f"{own['mass']:.4g}", f"{own['microstep_rate']:,.0f}"


def summarize(articulation: Articulation, description: SceneDescription) -> dict[str, Any]:
    paths = description.bodies["path"][articulation.links]
    links: list[dict[str, Any]] = [
        {"name": name, "path": path, "parent": None, "joints": [], "dofs": []}
        for name, path in zip(articulation.link_names, paths, strict=True)
    ]
    for name, link in zip(articulation.joint_names, articulation.joint_links, strict=True):
        links[link]["joints"].append(name)

    nearest_links: list[int | None] = []  # for each axis, the nearest link at or above it
    waiting = []  # the degrees of freedom since that link
    for parent, kind, dof, link in articulation.axes[["parent", "kind", "dof", "link"]].tolist():
        above = nearest_links[parent] if parent >= 0 else None
        nearest_links.append(link if link >= 0 else above)
        if dof >= 0:
            figures = {name: _finite(articulation.dofs[name][dof]) for name in _FIGURES}
            waiting.append({"index": dof, "name": articulation.dof_names[dof], "kind": _KINDS[kind], **figures})
        if link >= 0:
            links[link] |= {"parent": above, "dofs": sorted(waiting, key=lambda dof: dof["index"])}
            waiting = []

    names = articulation.dof_names
    return {
        "path": articulation.path,
        "fixed_base": articulation.is_fixed_base,
        "self_collision": articulation.self_collision,
        "dof_count": len(names),
        "links": links,
        "mimics": [
            {"follower": names[follower], "leader": names[leader], "ratio": ratio, "offset": offset + 0.0}
            for follower, leader, ratio, offset in articulation.mimics.tolist()
        ],
    }


def tree_lines(summary: dict[str, Any]) -> Iterator[str]:
    links = summary["links"]
    leaders = {mimic["follower"]: mimic["leader"] for mimic in summary["mimics"]}
    children: dict[int | None, list[int]] = {}
    for number, link in enumerate(links):
        children.setdefault(link["parent"], []).append(number)
    waiting = [(top, 1) for top in reversed(children[None])]
    while waiting:
        number, depth = waiting.pop()
        link = links[number]
        dofs = "; ".join(_dof_text(dof, leaders) for dof in link["dofs"]) or "fixed"
        held = f" <- {', '.join(link['joints'])} ({dofs})" if link["joints"] else ""
        yield f"{'  ' * min(depth, _DEEPEST)}{link['name']}{held}"
        waiting += [(child, depth + 1) for child in reversed(children.get(number, []))]


def _dof_text(dof: dict[str, Any], leaders: dict[str, str]) -> str:
    words = [f"DOF {dof['index']}: {dof['kind']}"]
    if dof["lower"] is not None or dof["upper"] is not None:
        lower, upper = (f"{dof[end]:z.3g}" if dof[end] is not None else "any" for end in ("lower", "upper"))
        words.append(f"{lower} to {upper}")
    if dof["stiffness"] or dof["damping"]:
        words.append("driven")
    if dof["name"] in leaders:
        words.append(f"mimics {leaders[dof['name']]}")
    return ", ".join(words)


def _finite(value: float) -> float | None:
    """Turns infinity, which JSON lacks, into None."""
    return float(value) if math.isfinite(value) else None
