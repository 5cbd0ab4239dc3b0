"""`ovphysx inspect`"""

from collections import Counter
from typing import Any

import numpy as np

from ovphysx.cli import options, output
from ovphysx.cli.batch import Scene
from ovphysx.cli.inspection import links
from ovphysx.cli.inspection.pitfalls import pitfalls
from ovphysx.description import SceneDescription, ShapeKind

_LISTED_ARTICULATIONS = 5


def inspect(
    scene_file: options.SceneFile, as_json: options.Json = False, fixed_base: options.FixedBase = False
) -> None:
    """Show the physics in a scene, all that would not be simulated as authored, and what usually ruins a simulation."""
    scene = Scene(scene_file, fixed_base)
    warnings = [*scene.description.warnings, *pitfalls(scene)]
    summary = {"scene": scene_file} | _summary(scene.description) | {"warnings": warnings}
    (output.print_json if as_json else _print)(summary)


def _summary(description: SceneDescription) -> dict[str, Any]:
    bodies, colliders = description.bodies, description.colliders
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
        "articulation_trees": [links.summarize(robot, description) for robot in description.articulations],
        "constraint_joints": description.joints["path"].tolist(),
    }


def _print(summary: dict[str, Any]) -> None:
    shapes = "".join(f"; {count:,} {kind}" for kind, count in summary["shapes"].items())
    rate = summary["steps_per_second"]
    facts = {
        "Scene": summary["scene"],
        "Units": f"{summary['meters_per_unit']:g} m, {summary['kilograms_per_unit']:g} kg, {summary['up_axis']} up",
        "Gravity": ", ".join(f"{component:zg}" for component in summary["gravity"]),
        "Step rate": f"{rate:g} Hz" if rate else "not authored",
        "Bodies": f"{summary['bodies']:,} ({summary['kinematic_bodies']:,} kinematic)",
        "Colliders": f"{summary['colliders']:,} ({summary['static_colliders']:,} static){shapes}",
        "Joints": f"{summary['joints']:,}",
        "Articulations": f"{summary['articulations']:,}",
        "Warnings": f"{len(summary['warnings']):,}",
    }
    output.print_facts(facts.items())
    output.print_bodies(("Body", "Mass", "Colliders"), summary["rigid_bodies"], _row)
    _print_trees(summary["articulation_trees"])
    for warning in summary["warnings"]:
        output.say(f"warning: {warning}")


def _print_trees(trees: list[dict[str, Any]]) -> None:
    for tree in trees[:_LISTED_ARTICULATIONS]:
        output.say(
            f"{tree['path']}: {'fixed' if tree['fixed_base'] else 'floating'} base, "
            f"{output.counted(len(tree['links']), 'link')}, {output.counted(tree['dof_count'], 'DOF')}, "
            f"self-collision {'on' if tree['self_collision'] else 'off'}"
        )
        output.say("\n".join(links.tree_lines(tree)) + "\n")
    if len(trees) > _LISTED_ARTICULATIONS:
        output.say(f"{len(trees) - _LISTED_ARTICULATIONS:,} more are left out here; --json lists every articulation.")


def _row(body: dict[str, Any]) -> tuple[str, ...]:
    return body["path"], "kinematic" if body["kinematic"] else f"{body['mass']:.4g}", str(body["colliders"])
