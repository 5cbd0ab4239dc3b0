"""Authors each asset on a stage of its own, so that a scene gets it whole or not at all."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from numpy.typing import ArrayLike
from pxr import Gf, Sdf, Usd, UsdGeom, UsdPhysics, UsdShade

from ovphysx.description import Floats, SceneDescription, SolverRequest
from ovphysx.geometry.boundary import is_concave
from ovphysx.importing.blueprint import Paint
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd import describe, open_stage
from ovphysx.usd.authoring.looks import Wardrobe
from ovphysx.usd.authoring.prims import new_stage, place, quaternion, set_approximation, set_values
from ovphysx.usd.colliders.meshes import Polygons, read_arrays
from ovphysx.usd.diagnostics import read_notes, stage_name, usd_errors
from ovphysx.usd.mechanisms.keyframes import KEYFRAME
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.node import Node
from ovphysx.usd.stage.solver_request import read_solver_request

_Y_TO_Z = (math.sqrt(0.5), 0, 0, math.sqrt(0.5))
_THIN = attributes.SURFACE, attributes.CURVES
# The powers of length and of mass in what a scale does not reach.
_DIMENSIONS = {
    "physics:mass": (0, 1),
    "physics:density": (-3, 1),
    "physics:diagonalInertia": (2, 1),
    "physics:velocity": (1, 0),
    "physxCollision:contactOffset": (1, 0),
    "physxCollision:restOffset": (1, 0),
    "newton:contactGap": (1, 0),
    "newton:contactMargin": (1, 0),
    "newton:rollingFriction": (1, 0),
    "newton:torsionalFriction": (1, 0),
    "mjc:margin": (1, 0),
    "mjc:gap": (1, 0),
    "mjc:rollingfriction": (1, 0),
    "mjc:torsionalfriction": (1, 0),
    "ovphysx:surfaceVelocity": (1, 0),
    "physxContactReport:threshold": (1, 1),
    "physxRigidBody:maxLinearVelocity": (1, 0),
    "physxRigidBody:maxDepenetrationVelocity": (1, 0),
    "physxRigidBody:sleepThreshold": (2, 0),
    "omniphysics:mass": (0, 1),
    "omniphysics:density": (-3, 1),
    "physics:curvesStretchStiffness": (1, 1),
    "physics:curvesBendStiffness": (3, 1),
    "physics:surfaceStretchStiffness": (0, 1),
    "physics:surfaceBendStiffness": (2, 1),
    **{each.name: (1, 0) for thin in _THIN for each in (*thin.thickness, attributes.THICKNESSES)},
    **{
        each.name: (-1, 1)
        for thin in _THIN
        for each in (*thin.stretch_modulus, *thin.bend_modulus, *attributes.YOUNGS_MODULUS)
    },
}


class Part:
    """One asset on a stage of its own, authored at the path that it will have in the scene."""

    def __init__(self, path: str, position: ArrayLike = (0, 0, 0), rotation: ArrayLike = (0, 0, 0, 1)) -> None:
        self.stage, self.path = new_stage(), path
        for above in Sdf.Path(path).GetPrefixes()[:-1]:
            self.stage.DefinePrim(above, "Xform")
        self.root = place(self.stage.DefinePrim(path, "Xform"), position, rotation)
        self.notes: list[str] = []  # what the import of a URDF or MJCF source changed or left out
        self.solver_request = SolverRequest()  # of the source's physics scene, which is left out

    def prims(self, schema: Any = None) -> list[Usd.Prim]:
        return [prim for prim in Usd.PrimRange(self.root) if schema is None or schema(prim)]

    @property
    def has_geometry(self) -> bool:
        return bool(self.prims(UsdGeom.Gprim) or self.prims(UsdPhysics.RigidBodyAPI))

    def describe(self) -> SceneDescription:
        return describe(self.stage)

    def add_collider(
        self,
        kind: str,
        values: Mapping[str, Any],
        scale: ArrayLike | None,
        approximation: str | None,
        resolution: int | None,
    ) -> Usd.Prim:
        prim = place(self.stage.DefinePrim(f"{self.path}/shape", kind), scale=scale)
        set_values(prim, values)
        _make_collider(prim, approximation, resolution)
        return prim

    def add_source(self, source: Any) -> None:
        """Copies a whole file or stage in, so that the scene depends on no other file."""
        stage = open_stage(source)
        self.notes += read_notes(stage)
        meters, kilograms = UsdGeom.GetStageMetersPerUnit(stage), UsdPhysics.GetStageKilogramsPerUnit(stage)
        turn = _Y_TO_Z if UsdGeom.GetStageUpAxis(stage) == "Y" else (0, 0, 0, 1)
        holder = place(self.stage.DefinePrim(f"{self.path}/source", "Xform"), rotation=turn, scale=3 * [meters])
        with usd_errors(stage_name(stage)):
            _copy_below(_without_instances(stage), self.stage.GetRootLayer(), holder.GetPath())
        if (meters, kilograms) != (1, 1):
            if self.prims(UsdPhysics.Joint):
                raise PhysXValueError(
                    f"{stage_name(stage)}: an asset with joints must be in metres and kilograms, but its units are "
                    f"{meters:g} m and {kilograms:g} kg"
                )
            for prim in self.prims():
                _author_fallbacks(prim)
                _convert(prim, {name: meters**m * kilograms**kg for name, (m, kg) in _dimensions(prim).items()})
        for scene in self.prims(UsdPhysics.Scene)[:1]:
            self.solver_request = read_solver_request(Node(scene, None, 0, Usd.TimeCode.Default()))
        for scene in self.prims(UsdPhysics.Scene):
            if scene.GetAttribute("mjc:compiler:angle").Get() == "radian":
                for prim in self.prims():
                    _convert(prim, {"mjc:springref": math.degrees(1)})
            scene.SetActive(False)

    def average_mjcf_friction(self) -> None:
        """Replaces the "max" mode of MuJoCo's materials, with which no ground could be slippery."""
        for material in self.prims(lambda prim: "MjcMaterialAPI" in prim.GetPrimTypeInfo().GetAppliedAPISchemas()):
            if material.GetAttribute("physxMaterial:frictionCombineMode").Get() in (None, "max"):
                set_values(material, {"physxMaterial:frictionCombineMode": "average"})

    def remove_ground(self, only_planes: bool) -> list[str]:
        """Takes away colliders that are on none of its bodies, if it has any, and gives their names."""
        bodies = [prim.GetPath() for prim in self.prims(UsdPhysics.RigidBodyAPI) + self.prims(is_deformable)]
        ground = [
            prim
            for prim in self.prims(UsdGeom.Plane if only_planes else UsdGeom.Gprim)
            if bodies and prim.HasAPI(UsdPhysics.CollisionAPI)
            if not any(prim.GetPath().HasPrefix(body) or body.HasPrefix(prim.GetPath()) for body in bodies)
        ]
        names = [prim.GetName() for prim in ground]
        for prim in reversed(ground):
            prim.SetActive(False)
        return names

    def remove_bodies(self, paths: Collection[str]) -> bool:
        """Takes these bodies away, except those with another body below them. Says whether any went."""
        bodies = [prim.GetPath() for prim in self.prims(UsdPhysics.RigidBodyAPI)]
        needed = {above for body in bodies if str(body) not in paths for above in body.GetPrefixes()}
        going = [body for body in bodies if body not in needed]
        for body in reversed(going):
            self.stage.GetPrimAtPath(body).SetActive(False)
        if going:
            self.remove_keyframes()
        return bool(going)

    def remove_loose_deformables(self, description: SceneDescription) -> bool:
        """Takes those away that are attached to no link. Says whether any went."""
        links = {path for tree in description.articulations for path in description.bodies["path"][tree.links]}
        loose = [each for each in description.deformables if links.isdisjoint(tie.target for tie in each.attachments)]
        for body in {each.body_path for each in loose}:
            self.stage.GetPrimAtPath(body).SetActive(False)
        return bool(loose)

    def remove_keyframes(self) -> None:
        """Each lists all bodies and actuators, so none fits once one of those is gone."""
        for keyframe in self.prims(lambda prim: prim.GetTypeName() == KEYFRAME):
            keyframe.SetActive(False)

    def make_body(self, kinematic: bool | None) -> None:
        """Adds colliders and a rigid body if there are none. A file's own bodies only take `kinematic`."""
        if not self.prims(UsdPhysics.CollisionAPI):
            for prim in self.prims(UsdGeom.Gprim):
                _make_collider(prim, "none" if kinematic else None)
        if not self.prims(UsdPhysics.RigidBodyAPI):
            UsdPhysics.RigidBodyAPI.Apply(self.root)
        self.set_on_bodies({"physics:kinematicEnabled": kinematic})

    def place(self, poses: Mapping[str, Floats]) -> None:
        """Moves prims to poses in the world. They keep their scales."""
        for path in sorted(poses):  # parents first
            xform, pose = UsdGeom.Xformable(self.stage.GetPrimAtPath(path)), poses[path]
            old, above = xform.ComputeLocalToWorldTransform(0), xform.ComputeParentToWorldTransform(0)
            new = Gf.Matrix4d(Gf.Rotation(quaternion(pose[3:])), Gf.Vec3d(*pose[:3].tolist()))
            xform.MakeMatrixXform().Set(old * old.RemoveScaleShear().GetInverse() * new * above.GetInverse())

    def set_on_bodies(self, values: Mapping[str, Any]) -> None:
        for body in self.prims(UsdPhysics.RigidBodyAPI):
            set_values(body, values)

    def set_mass(self, mass: float | None, density: float | None) -> None:
        """Sets each body's mass or density. An authored inertia scales with a mass, and is dropped for a density."""
        for body in self.prims(UsdPhysics.RigidBodyAPI) if mass or density else ():
            api = UsdPhysics.MassAPI.Apply(body)
            old, inertia = api.GetMassAttr().Get(), api.GetDiagonalInertiaAttr().Get()
            api.CreateDiagonalInertiaAttr(inertia * (mass / old) if mass and old else Gf.Vec3f(0))
            api.CreateMassAttr(mass or 0.0)
        for prim in self.prims(lambda prim: prim.HasAPI(UsdPhysics.MassAPI)) if density else ():
            set_values(prim, {"physics:density": density, "physics:mass": 0.0})

    def set_material(self, values: Mapping[str, Any], paint: Paint) -> None:
        material = UsdShade.Material.Define(self.stage, f"{self.path}/material")
        UsdPhysics.MaterialAPI.Apply(material.GetPrim())
        set_values(material.GetPrim(), values)
        strength = UsdShade.Tokens.strongerThanDescendants
        UsdShade.MaterialBindingAPI.Apply(self.root).Bind(material, strength, "physics")
        if any(paint):
            Wardrobe(self.root).bind(self.root, paint, overrides=True)


def is_deformable(prim: Usd.Prim) -> bool:
    schemas = prim.GetPrimTypeInfo().GetAppliedAPISchemas()
    return bool(prim.IsA(UsdGeom.TetMesh)) or any(
        each.endswith(("DeformableBodyAPI", "DeformableSimAPI")) for each in schemas
    )


def _dimensions(prim: Usd.Prim) -> dict[str, tuple[int, int]]:
    """Returns each attribute's powers of length and mass. An acceleration drive or spring has no mass in it."""
    is_force = prim.GetAttribute("physxForce:mode").Get() == "force"
    spring = 0, int(not prim.GetAttribute("physxMaterial:compliantContactAccelerationSpring").Get())
    return _DIMENSIONS | {
        "physxForce:force": (1, int(is_force)),
        "physxForce:torque": (2, 1) if is_force else (0, 0),
        "physxMaterial:compliantContactStiffness": spring,
        "physxMaterial:compliantContactDamping": spring,
    }


def _author_fallbacks(prim: Usd.Prim) -> None:
    """These are lengths in the source's units, so they need converting as if they were authored."""
    for row in (attributes.TORSIONAL_FRICTION, attributes.ROLLING_FRICTION):
        value = attributes.fallback(row, prim.GetPrimTypeInfo().GetAppliedAPISchemas())
        if value and not prim.GetAttribute(row.name).HasAuthoredValue():
            set_values(prim, {row.name: value})


def _convert(prim: Usd.Prim, factors: Mapping[str, float]) -> None:
    for name, factor in factors.items():
        if (attribute := prim.GetAttribute(name)).HasAuthoredValue():
            attribute.Set(attribute.Get() * factor)


def _make_collider(prim: Usd.Prim, approximation: str | None, resolution: int | None = None) -> None:
    """Without an approximation, a mesh gets the cheapest that keeps its shape on a dynamic body."""
    UsdPhysics.CollisionAPI.Apply(prim)
    if not prim.IsA(UsdGeom.Mesh):
        return
    if approximation is None:
        polygons = Polygons(*read_arrays(Node(prim, None, 0, Usd.TimeCode.EarliestTime())))
        approximation = "sdf" if is_concave(polygons.surface) else "convexHull"
    set_approximation(prim, approximation, resolution)


def _without_instances(stage: Usd.Stage) -> Sdf.Layer:
    """Flattens a stage and expands its scenegraph instances, so that every prim can be edited."""
    copy = Usd.Stage.Open(stage.Flatten(addSourceFileComment=False))
    while instances := [prim.GetPath() for prim in copy.Traverse() if prim.IsInstance()]:
        for path in instances:
            copy.GetPrimAtPath(path).SetInstanceable(False)
    return copy.Flatten(addSourceFileComment=False)


def _copy_below(source: Sdf.Layer, target: Sdf.Layer, parent: Sdf.Path) -> None:
    """Copies a layer's root prims below `parent`, and fixes the paths between them, which `CopySpec` does not."""
    with Sdf.ChangeBlock():
        for root in source.rootPrims:
            if root.specifier == Sdf.SpecifierDef:
                Sdf.CopySpec(source, root.path, target, parent.AppendChild(root.name))
        for paths in _path_lists(target.GetPrimAtPath(parent)):
            paths.explicitItems = [
                path if path.HasPrefix(parent) else path.ReplacePrefix(Sdf.Path.absoluteRootPath, parent)
                for path in paths.explicitItems
            ]


def _path_lists(prim: Sdf.PrimSpec) -> Iterator[Any]:
    yield from (relationship.targetPathList for relationship in prim.relationships)
    yield from (attribute.connectionPathList for attribute in prim.attributes if attribute.HasInfo("connectionPaths"))
    for child in prim.nameChildren:
        yield from _path_lists(child)
