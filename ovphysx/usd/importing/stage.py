"""Writes a blueprint as a stage: its links side by side below one prim, then joints, materials and all else."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics, UsdShade

from ovphysx.geometry.poses import scaled
from ovphysx.importing.blueprint import Blueprint, Element, Flex, Friction, Group, Joint, Link, Scene, Shape, Site
from ovphysx.usd.authoring.deformables import add_deformable, attach, bind_material
from ovphysx.usd.authoring.looks import Wardrobe
from ovphysx.usd.authoring.prims import (
    add_child,
    add_children,
    apply,
    mesh_values,
    new_stage,
    place,
    quaternion,
    relate,
    set_approximation,
    set_color,
    set_values,
)
from ovphysx.usd.importing.contacts import author_law, author_pairs
from ovphysx.usd.importing.joints import author_joints

_FOLDERS = {
    "MjcTendon": "tendons",
    "OvphysxEquality": "equalities",
    "MjcActuator": "actuators",
    "OvphysxSensor": "sensors",
    "MjcKeyframe": "keyframes",
}


class Authored(NamedTuple):
    stage: Usd.Stage
    notes: list[tuple[str, str]]  # each with the path of its prim
    paths: dict[Link | Joint | None, str]  # None is the whole model


def author(blueprint: Blueprint) -> Authored:
    stage = new_stage()
    UsdPhysics.SetStageKilogramsPerUnit(stage, 1.0)
    top = add_child(stage.GetPseudoRoot(), blueprint.name, "Xform")
    stage.SetDefaultPrim(top)
    if _is_articulated(blueprint):
        apply(top, "PhysicsArticulationRootAPI", "PhysxArticulationAPI")
        set_values(top, {"physxArticulation:enabledSelfCollisions": blueprint.self_collision})
    if blueprint.scene:  # outside, so that a copy of the robot leaves it behind
        _scene(add_child(stage.GetPseudoRoot(), "physicsScene", "PhysicsScene", "PhysxSceneAPI"), blueprint.scene)

    links = add_children(top, {link: (link.name, "Xform") for link in blueprint.links})
    shapes, wardrobe = dict[Shape, Usd.Prim](), Wardrobe(top)
    sites: dict[Site | Shape, Usd.Prim] = {}
    for link in blueprint.links:
        _link(links[link], link, links)
        shapes |= {shape: _shape(links[link], shape, wardrobe) for shape in link.shapes}
        for site in link.sites:
            sites[site] = place(add_child(links[link], site.name, "Xform"), *site.pose)
            if site.is_named:
                apply(sites[site], "MjcSiteAPI")
                sites[site].SetMetadata("displayName", site.name)
            if site.zone:
                sites[site.zone] = _shape(sites[site], site.zone, wardrobe)
    joints = author_joints(top, blueprint.joints, links)
    _materials(top, shapes)
    _groups(top, blueprint.groups, {**shapes, **_flexes(top, blueprint.flexes, links)})
    _elements(top, blueprint.elements, {blueprint: top, **links, **shapes, **sites, **joints})
    author_pairs(top, blueprint.pairs, shapes)

    prims: dict[Link | Joint | None, Usd.Prim] = {None: top}
    prims.update([*links.items(), *joints.items()])
    paths = {subject: prim.GetPath().pathString for subject, prim in prims.items()}
    return Authored(stage, [(paths.get(subject, paths[None]), text) for subject, text in blueprint.notes], paths)


def _is_articulated(blueprint: Blueprint) -> bool:
    """A URDF of one link is a robot too, but MuJoCo's lone free body is not."""
    is_lone_link = not blueprint.scene and sum(link.motion == "dynamic" for link in blueprint.links) == 1
    return is_lone_link or any(
        not joint.closes_loop and (joint.kind != "fixed" or joint.parent is None or joint.parent.motion != "kinematic")
        for joint in blueprint.joints
    )


def _scene(prim: Usd.Prim, scene: Scene) -> None:
    magnitude, rate = math.hypot(*scene.gravity), 1 / scene.time_step
    direction = scaled(scene.gravity, 1 / magnitude) if magnitude else (0.0, 0.0, -1.0)
    set_values(prim, {"physics:gravityDirection": direction, "physics:gravityMagnitude": magnitude})
    set_values(prim, {"mjc:compiler:angle": "degree"})
    is_whole = math.isclose(rate, round(rate))  # the schema has an integer, which cannot hold a step of 3 ms
    kind = Sdf.ValueTypeNames.UInt if is_whole else Sdf.ValueTypeNames.Double
    prim.CreateAttribute("physxScene:timeStepsPerSecond", kind, custom=False).Set(round(rate) if is_whole else rate)


def _link(prim: Usd.Prim, link: Link, links: Mapping[Link, Usd.Prim]) -> None:
    place(prim, *link.pose)
    if link.avoids:
        apply(prim, "PhysicsFilteredPairsAPI")
        relate(prim, "physics:filteredPairs", (links[other] for other in link.avoids))
    if link.motion == "static":
        return
    apply(prim, "PhysicsRigidBodyAPI", "PhysxRigidBodyAPI", "PhysicsMassAPI")
    set_values(prim, {"physxRigidBody:angularDamping": 0.0})  # neither format has PhysX's default drag
    if link.motion == "kinematic":
        set_values(prim, {"physics:kinematicEnabled": True})
    if not link.has_gravity:
        set_values(prim, {"physxRigidBody:disableGravity": True})
    if link.inertial:
        mass, frame, moments = link.inertial
        set_values(prim, {"physics:mass": mass, "physics:centerOfMass": frame.position})
        if moments:
            set_values(
                prim,
                {"physics:diagonalInertia": moments, "physics:principalAxes": Gf.Quatf(quaternion(frame.rotation))},
            )


def _shape(link: Usd.Prim, shape: Shape, wardrobe: Wardrobe) -> Usd.Prim:
    prim = add_child(link, shape.name, shape.kind)
    place(prim, *shape.pose, None if shape.scale == (1, 1, 1) else shape.scale)
    set_values(prim, shape.size)
    if shape.triangles:
        set_values(prim, mesh_values(shape.triangles.points, shape.triangles.corners))
        wardrobe.dress_mesh(prim, shape.triangles, [(shape.paint, len(shape.triangles.corners))])
    else:
        wardrobe.dress(prim, shape.paint)
    gprim = UsdGeom.Gprim(prim)
    if extent := UsdGeom.Boundable.ComputeExtentFromPlugins(gprim, Usd.TimeCode.Default()):
        gprim.CreateExtentAttr(extent)
    if not shape.is_drawn:
        gprim.CreatePurposeAttr(UsdGeom.Tokens.guide)
    if shape.collides:
        apply(prim, "PhysicsCollisionAPI")
        if shape.triangles:
            set_approximation(prim, shape.approximation, shape.resolution)
        if shape.law:
            author_law(prim, shape.law)
        if shape.base:
            set_values(prim, {"ovphysx:heightFieldBase": shape.base})
    return prim


def _flexes(top: Usd.Prim, flexes: list[Flex], links: Mapping[Link, Usd.Prim]) -> dict[Flex, Usd.Prim]:
    prims = {flex: add_deformable(top, flex.name, flex.points, flex.elements, flex.is_filled) for flex in flexes}
    for flex, prim in prims.items():
        set_values(prim, {"physics:collisionEnabled": flex.collides, **flex.values})
        set_color(prim, flex.color[:3])
        bind_material(prim, flex.dimension, flex.material)
        for nodes, target, others in flex.ties:
            attach(prim, nodes, str((prims[target] if isinstance(target, Flex) else links[target]).GetPath()), others)
    return prims


def _materials(top: Usd.Prim, shapes: Mapping[Shape, Usd.Prim]) -> None:
    users: dict[tuple[Friction, Friction], list[Usd.Prim]] = defaultdict(list)
    for shape, prim in shapes.items():
        if shape.friction:
            users[shape.friction, Friction(*shape.law.friction) if shape.law else shape.friction].append(prim)
    scope = add_child(top, "materials", "Scope") if users else None
    for (friction, whole), prims in users.items():
        material = add_child(scope, "material", "Material", "PhysicsMaterialAPI", "PhysxMaterialAPI", "MjcMaterialAPI")
        set_values(
            material,
            {
                "physics:staticFriction": friction.sliding,
                "physics:dynamicFriction": friction.sliding,
                "newton:torsionalFriction": friction.torsional,
                "newton:rollingFriction": friction.rolling,
                "mjc:torsionalfriction": whole.torsional,
                "mjc:rollingfriction": whole.rolling,
                "ovphysx:dormantFriction": whole.sliding - friction.sliding or None,
                "physxMaterial:frictionCombineMode": "max",
            },
        )
        for prim in prims:
            UsdShade.MaterialBindingAPI.Apply(prim).Bind(UsdShade.Material(material), materialPurpose="physics")


def _groups(top: Usd.Prim, groups: list[Group], shapes: Mapping[Any, Usd.Prim]) -> None:
    scope = add_child(top, "groups", "Scope") if groups else None
    prims = {group: add_child(scope, "group", "PhysicsCollisionGroup") for group in groups}
    for group, prim in prims.items():
        relate(prim, "collection:colliders:includes", (shapes[shape] for shape in group.shapes))
        relate(prim, "physics:filteredGroups", (prims[other] for other in group.avoids))


def _elements(top: Usd.Prim, elements: list[Element], prims: dict[Any, Usd.Prim]) -> None:
    for kind, folder in _FOLDERS.items():
        if own := {each: (each.name, kind) for each in elements if each.kind == kind}:
            prims |= add_children(add_child(top, folder, "Scope"), own)
    for element in elements:
        prim = prims[element.on or element]
        if element.on and element.kind:
            apply(prim, element.kind)
        elif not element.on and element.name != prim.GetName():
            prim.SetMetadata("displayName", element.name)
        set_values(prim, element.values)
        for name, targets in element.relations.items():
            if targets:
                relate(prim, name, map(prims.__getitem__, targets))
