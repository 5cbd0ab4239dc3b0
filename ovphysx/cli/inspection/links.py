"""An articulation as `inspect` shows it: a tree of links, each with the joints that hold it."""

import math
from collections.abc import Iterator
from typing import Any

from ovphysx.description import Articulation, SceneDescription
from ovphysx.tensors.flags import AxisKind

_KINDS = {AxisKind.SLIDE: "slide", AxisKind.HINGE: "hinge", AxisKind.BALL: "ball", AxisKind.BALL_REST: "ball"}
_FIGURES = ("position", "lower", "upper", "stiffness", "damping", "max_force")
_DEEPEST = 24  # levels that are indented; a rope has hundreds


def summarize(articulation: Articulation, description: SceneDescription) -> dict[str, Any]:
    paths = description.bodies["path"][articulation.links]
    links: list[dict[str, Any]] = [
        {"name": name, "path": path, "parent": None, "joints": [], "dofs": []}
        for name, path in zip(articulation.link_names, paths, strict=True)
    ]
    for name, link in zip(articulation.joint_names, articulation.joint_links, strict=True):
        links[link]["joints"].append(name)

    carriers: list[int | None] = []  # for each axis, the nearest link at or above it
    waiting = []  # the degrees of freedom since that link
    for parent, kind, dof, link in articulation.axes[["parent", "kind", "dof", "link"]].tolist():
        above = carriers[parent] if parent >= 0 else None
        carriers.append(link if link >= 0 else above)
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
    """JSON has no infinity."""
    return float(value) if math.isfinite(value) else None
