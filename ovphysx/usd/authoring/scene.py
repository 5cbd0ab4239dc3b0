"""The stage that parts are put together on."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pxr import Gf, Sdf, UsdGeom, UsdPhysics

from ovphysx import files
from ovphysx.description import Floats, OptionValue
from ovphysx.solver_options import all_options, solvers_by_schema
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.authoring.part import Part
from ovphysx.usd.authoring.prims import apply, new_stage, place, quaternion, set_values
from ovphysx.usd.diagnostics import usd_errors
from ovphysx.usd.stage import attributes

_SUFFIXES = (".usda", ".usdc", ".usd")


class SceneStage:
    def __init__(self, arena: str, gravity: Floats, dt: float) -> None:
        self.stage = new_stage()
        for path in Sdf.Path(arena).GetPrefixes():
            self.stage.DefinePrim(path, "Xform")
        self.stage.SetDefaultPrim(self.stage.GetPrimAtPath("/World"))
        size = float(np.linalg.norm(gravity))
        settings = {
            "physics:gravityMagnitude": size,
            "physics:gravityDirection": tuple(gravity / size) if size else None,
            "physxScene:enableCCD": True,  # for the bodies that ask for it
            "physxScene:timeStepsPerSecond": max(round(1 / dt), 1),
        }
        self._physics = UsdPhysics.Scene.Define(self.stage, "/World/physics").GetPrim()
        set_values(self._physics, settings)

    def ask_for_solver(
        self, solver: str | None, iterations: int | None, solver_options: Mapping[str, OptionValue] | None
    ) -> None:
        """So that an exported stage is solved in the same way."""
        apply(self._physics, *(schema for schema, name in solvers_by_schema().items() if name == solver))
        values = {option.attribute: (solver_options or {}).get(option.name) for option in all_options() if solver}
        set_values(self._physics, values | {attributes.NEWTON_MAX_ITERATIONS.name: iterations and int(iterations)})

    def add(self, part: Part) -> None:
        for above in Sdf.Path(part.path).GetPrefixes()[:-1]:
            self.stage.DefinePrim(above, "Xform")
        Sdf.CopySpec(part.stage.GetRootLayer(), part.path, self.stage.GetRootLayer(), part.path)

    def mark(self, arena: str) -> None:
        """A world needs something in it, so an empty arena gets a kinematic body without a shape."""
        body = UsdPhysics.RigidBodyAPI.Apply(self.stage.DefinePrim(f"{arena}/arena_mark", "Xform"))
        body.CreateKinematicEnabledAttr(True)

    def add_light(
        self, path: str, kind: str, position: ArrayLike, direction: Floats, values: Mapping[str, Any]
    ) -> None:
        turn = Gf.Rotation(Gf.Vec3d(0, 0, -1), Gf.Vec3d(*direction.tolist())).GetQuat()
        self.stage.DefinePrim(Sdf.Path(path).GetParentPath(), "Xform")
        set_values(place(self.stage.DefinePrim(path, kind), position, (*turn.GetImaginary(), turn.GetReal())), values)

    def add_joint(self, path: str, kind: str, sides: Sequence[tuple[str, Floats]], values: Mapping[str, Any]) -> None:
        """Each side is a body, or "" for the world, and the joint's pose in its unscaled frame."""
        joint = UsdPhysics.Joint(self.stage.DefinePrim(path, f"Physics{kind}Joint"))
        for number, (body, pose) in enumerate(sides):
            position = pose[:3]
            if body:
                getattr(joint, f"CreateBody{number}Rel")().AddTarget(body)
                matrix = UsdGeom.Xformable(self.stage.GetPrimAtPath(body)).ComputeLocalToWorldTransform(0)
                position = position / np.linalg.norm(np.array(matrix)[:3, :3], axis=1)
            getattr(joint, f"CreateLocalPos{number}Attr")(Gf.Vec3f(*position.tolist()))
            getattr(joint, f"CreateLocalRot{number}Attr")(Gf.Quatf(quaternion(pose[3:])))
        set_values(joint.GetPrim(), {"physics:excludeFromArticulation": True, **values})

    def export(self, path: str | os.PathLike[str]) -> None:
        """Saves the stage. An older file is replaced only by a complete one."""
        target = files.destination(files.name_of(path))
        if target.suffix.lower() not in _SUFFIXES:
            raise PhysXValueError(f"{path}: the name must end in one of {', '.join(_SUFFIXES)}")
        with files.write_errors(path), files.draft_of(target) as draft, usd_errors(f"{path}: cannot be written"):
            self.stage.GetRootLayer().Export(str(draft))
