"""Keeps apart the geoms that MuJoCo would."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ovphysx.importing.blueprint import Blueprint, Group, Link, Shape
from ovphysx.importing.mjcf.model import Compiled
from ovphysx.importing.mjcf.shapes import friction_of


class _Class(NamedTuple):
    """Of geoms that all touch the same others."""

    contype: int
    conaffinity: int
    is_fixed: bool
    paired: int  # the geom itself if a <pair> names it, else -1


def read_filters(compiled: Compiled, blueprint: Blueprint, links: Sequence[Link], shapes: Sequence[Shape]) -> None:
    model = compiled.model
    pairs = [frozenset(pair) for pair in zip(model.pair_geom1.tolist(), model.pair_geom2.tolist(), strict=True)]
    _read_masks(compiled, blueprint, shapes, set(pairs))
    apart = _bodies_apart(compiled)
    jointed = {(joint.parent, joint.child) for joint in blueprint.joints if not joint.collides}  # the loader's to part
    for one, other in map(sorted, sorted(apart, key=sorted)):
        if (links[one], links[other]) not in jointed and all(
            any(shape.collides for shape in links[end].shapes) for end in (one, other)
        ):
            links[one].avoids.append(links[other])

    for index, pair in enumerate(pairs):
        frictions = [friction for geom in sorted(pair) if (friction := shapes[geom].friction)]
        subject = f"the <pair> of {' and '.join(shapes[geom].name for geom in sorted(pair))}"
        sliding, across, torsional, rolling, rolling_across = model.pair_friction[index].tolist()
        combined = tuple(map(max, zip(*frictions, strict=True)))
        own = friction_of(model.pair_dim[index], sliding, torsional, rolling)
        is_even = own == friction_of(model.pair_dim[index], across, torsional, rolling_across)
        if frozenset(model.geom_bodyid[list(pair)].tolist()) in apart:
            blueprint.note(None, f"{subject} is left out, since their bodies are excluded or jointed")
        elif frictions and not (is_even and combined == own):
            blueprint.note(None, f"{subject} has the greater friction of those geoms, and not its own")


def _read_masks(compiled: Compiled, blueprint: Blueprint, shapes: Sequence[Shape], pairs: set[frozenset[int]]) -> None:
    model, paired = compiled.model, frozenset[int]().union(*pairs)
    groups: dict[_Class, Group] = defaultdict(lambda: Group([]))
    for geom, shape in enumerate(shapes):
        if shape.collides:
            masks = int(model.geom_contype[geom]), int(model.geom_conaffinity[geom])
            is_fixed = not model.body_weldid[model.geom_bodyid[geom]]
            groups[_Class(*masks, is_fixed, geom if geom in paired else -1)].shapes.append(shape)
    for one, other in itertools.combinations_with_replacement(groups, 2):
        may_touch = one.contype & other.conaffinity or other.contype & one.conaffinity
        is_paired = frozenset((one.paired, other.paired)) in pairs
        if (one.is_fixed and other.is_fixed) or not (may_touch or is_paired):
            groups[one].avoids.append(groups[other])
    blueprint.groups = list(groups.values())


def _bodies_apart(compiled: Compiled) -> set[frozenset[int]]:
    """Those that are excluded, and those whose welded wholes are parent and child."""
    model = compiled.model
    apart = {frozenset(divmod(signature, 1 << 16)) for signature in model.exclude_signature.tolist()}
    wholes = defaultdict(list)
    for body, whole in enumerate(model.body_weldid.tolist()):
        wholes[whole].append(body)
    for whole, bodies in wholes.items():
        if (above := model.body_weldid[model.body_parentid[whole]]) and compiled.is_on("filterparent"):
            apart.update(map(frozenset, itertools.product(bodies, wholes[above])))
    return {pair for pair in apart if len(pair) == 2}
