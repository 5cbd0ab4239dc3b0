"""Changes to the joints of a part that holds articulations."""

import math
from collections.abc import Collection, Mapping

from pxr import Usd, UsdPhysics

from ovphysx.usd.authoring.part import Part
from ovphysx.usd.authoring.prims import add_child, set_values
from ovphysx.usd.joints.actuators import ACTUATOR

# Each setting's attributes, and the power of degrees in a turn's value.
_SETTINGS = {
    "stiffness": (("drive:{}:physics:stiffness",), -1),
    "damping": (("drive:{}:physics:damping",), -1),
    "max_effort": (("drive:{}:physics:maxForce",), 0),
    "max_velocity": (("physxJointAxis:{}:maxJointVelocity",), 1),
    "armature": (("physxJointAxis:{}:armature",), 0),
    "friction": (("physxJointAxis:{}:staticFrictionEffort", "physxJointAxis:{}:dynamicFrictionEffort"), 0),
    "position": (("state:{}:physics:position", "drive:{}:physics:targetPosition"), 1),
}
_TURNS, _SLIDES = ("rotX", "rotY", "rotZ"), ("transX", "transY", "transZ")


def joints_of(part: Part) -> dict[str, int]:
    """Returns along how many axes each joint can move, by its path."""
    return {str(prim.GetPath()): len(_free_axes(prim)) for prim in part.prims(UsdPhysics.Joint)}


def set_on_joints(part: Part, setting: str, by_axis: Mapping[tuple[str, int], float]) -> None:
    """Sets values, in radians or metres, by the path of a joint and the number of one of its free axes."""
    names, power = _SETTINGS[setting]
    for joint in part.prims(UsdPhysics.Joint) if by_axis else ():
        for number, axis in enumerate(_free_axes(joint)):
            if (key := (str(joint.GetPath()), number)) not in by_axis:
                continue
            value = by_axis[key] * (math.degrees(1) ** power if axis in ("angular", *_TURNS) else 1.0)
            if any(name.startswith("drive") for name in names):
                drive = UsdPhysics.DriveAPI.Apply(joint, axis)
                if setting in ("stiffness", "damping"):  # an acceleration drive would scale the gain by an inertia
                    drive.CreateTypeAttr("force")
            set_values(joint, {name.format(axis): value for name in names})


def set_self_collision(part: Part, articulations: Collection[str], collides: bool) -> None:
    """A root that several trees share is the path of none of them, but its setting wins over their own."""
    for prim in part.prims():
        schemas = prim.GetPrimTypeInfo().GetAppliedAPISchemas()
        if str(prim.GetPath()) in articulations or any(name.endswith("ArticulationRootAPI") for name in schemas):
            set_values(prim, {"physxArticulation:enabledSelfCollisions": collides})


def tendon_actuators(part: Part) -> dict[Usd.Prim, list[str]]:
    """Returns each actuator on a tendon, with the paths of what the tendon runs along: joints, if it is a fixed one."""
    found = {}
    for actuator in part.prims(lambda prim: prim.GetTypeName() == ACTUATOR):
        for tendon in map(part.stage.GetPrimAtPath, actuator.GetRelationship("mjc:target").GetTargets()[:1]):
            if tendon and tendon.GetTypeName() == "MjcTendon":
                found[actuator] = [str(path) for path in tendon.GetRelationship("mjc:path").GetTargets()]
    return found


def remove_tendon_actuators(part: Part) -> None:
    for actuator in (actuators := tendon_actuators(part)):
        actuator.SetActive(False)
    if actuators:
        part.remove_keyframes()


def weld_to_world(part: Part, link: str) -> None:
    UsdPhysics.Joint(add_child(part.root, "base_weld", "PhysicsFixedJoint")).CreateBody1Rel().AddTarget(link)


def free_from_world(part: Part, link: str) -> None:
    """Takes away the joints between this link and the world."""
    bodies = [prim.GetPath() for prim in part.prims(UsdPhysics.RigidBodyAPI)]
    for prim in part.prims(UsdPhysics.Joint):
        joint = UsdPhysics.Joint(prim)
        sides = [*joint.GetBody0Rel().GetTargets(), *joint.GetBody1Rel().GetTargets()]
        held = [max(above) for side in sides if (above := [body for body in bodies if side.HasPrefix(body)])]
        if [str(path) for path in held] == [link]:
            if prim.HasAPI(UsdPhysics.ArticulationRootAPI):
                UsdPhysics.ArticulationRootAPI.Apply(part.root)
            prim.SetActive(False)


def _free_axes(joint: Usd.Prim) -> tuple[str, ...]:
    if joint.GetTypeName() != "PhysicsJoint":
        kinds = {"Revolute": ("angular",), "Prismatic": ("linear",), "Spherical": _TURNS}
        return kinds.get(joint.GetTypeName().removeprefix("Physics").removesuffix("Joint"), ())
    limits = {axis: UsdPhysics.LimitAPI(joint, axis) for axis in (*_SLIDES, *_TURNS)}
    return tuple(
        axis for axis, limit in limits.items() if not limit or limit.GetLowAttr().Get() < limit.GetHighAttr().Get()
    )
