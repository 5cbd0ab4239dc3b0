"""Puts the prims of stages and of their clones into one layer, under the paths that they have in the simulation."""

from functools import cached_property
from typing import NamedTuple

from pxr import Sdf, Usd

from ovphysx.description import Floats, SceneDescription
from ovphysx.tensors.errors import PhysXValueError
from ovphysx.usd.diagnostics import usd_errors
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.tree import Node, Tree

_NEST = Sdf.Path("/ovphysx_recorded_stage")


class Part(NamedTuple):
    """A stage, or a clone of one of its subtrees."""

    handle: int
    source: str  # in the stage
    target: str  # in the simulation
    motion: Floats  # the pose that takes it from where it was authored to where it is
    is_clone: bool
    bodies: dict[str, int]  # by their paths in the stage: their rows in a frame
    prims: set[str]  # of the stage, that hold those bodies and the recorded static colliders

    def path_of(self, node: Node) -> Sdf.Path:
        return node.prim.GetPath().ReplacePrefix(self.source, self.target)

    def holds(self, node: Node) -> bool:
        return bool(node.prim.GetPath().HasPrefix(self.source))


class RecordedStage:
    """A flattened copy of a stage, which later edits to the stage do not reach."""

    def __init__(self, stage: Usd.Stage, description: SceneDescription, prefix: str, failure: str) -> None:
        self.description, self.prefix = description, prefix
        with usd_errors(failure):
            self.layer = stage.Flatten(addSourceFileComment=False)
            self.layer.startTimeCode = stage.GetStartTimeCode()
            self.layer.timeCodesPerSecond = stage.GetTimeCodesPerSecond()
            self.tree = Tree(Usd.Stage.Open(self.layer))
        self.loaded_poses: dict[str, Floats] = dict(
            zip(description.bodies["path"], description.bodies["pose"], strict=True)
        )
        self.stretches = Frames(self.tree, (node for node in self.tree.by_path.values() if node.body is node)).stretch

    def check(self, part: Part) -> None:
        if gone := (part.prims - self.tree.by_path.keys()) | (part.bodies.keys() - self.loaded_poses.keys()):
            raise PhysXValueError(
                f"{min(gone)}: is simulated, but no longer in its stage, so it can be recorded only as .npz"
            )

    def copy_into(self, layer: Sdf.Layer, part: Part) -> set[Sdf.Path]:
        """Returns the prims that were there already, and stay as they are."""
        if part.source == "/":
            own = self._at(part.target)
        else:
            # Inside a scenegraph instance, the prim's contents are those of the prototype.
            spec = self.tree.by_path[part.source].prim.GetPrimStack()[0]
            own = _copied(self._prefixed, Sdf.Path(self.prefix + spec.path.pathString), part.target)
        kept = _merge(own, layer)
        # A clone's target may be a prim without physics, which gives way to what is simulated there.
        simulated = kept & {part.path_of(self.tree.by_path[prim]) for prim in part.prims}
        for prim in map(own.GetPrimAtPath, simulated):
            for key in prim.ListInfoKeys():
                layer.GetPrimAtPath(prim.path).SetInfo(key, prim.GetInfo(key))
            for each in prim.properties:
                Sdf.CopySpec(own, each.path, layer, each.path)
        return kept - simulated

    def _at(self, target: str) -> Sdf.Layer:
        return self.layer if target == "/" else _copied(self._nested, _NEST, target)

    @cached_property
    def _prefixed(self) -> Sdf.Layer:
        return self._at(self.prefix or "/")

    @cached_property
    def _nested(self) -> Sdf.Layer:
        """The stage below one prim. `CopySpec` fixes only paths within what it copies, and cannot copy a layer."""
        flat, nested = Sdf.Layer.CreateAnonymous(), Sdf.Layer.CreateAnonymous()
        flat.TransferContent(self.layer)
        specs: list[Sdf.Path] = []
        flat.Traverse("/", specs.append)
        for path in specs:
            _nest_paths(flat.GetObjectAtPath(path) if path.IsPrimPath() or path.IsPrimPropertyPath() else None)
        Sdf.PrimSpec(nested, _NEST.name, Sdf.SpecifierDef, "Xform")
        for prim in flat.rootPrims:
            Sdf.CopySpec(flat, prim.path, nested, _NEST.AppendChild(prim.name))
        return nested


def _nest_paths(spec: Sdf.Spec | None) -> None:
    def nested(path: Sdf.Path) -> Sdf.Path:
        return path.ReplacePrefix(Sdf.Path.absoluteRootPath, _NEST)

    if isinstance(spec, Sdf.RelationshipSpec):
        spec.targetPathList.ModifyItemEdits(nested)
    elif isinstance(spec, Sdf.AttributeSpec):
        spec.connectionPathList.ModifyItemEdits(nested)
    elif isinstance(spec, Sdf.PrimSpec):  # in a flat layer, only instances refer to anything
        spec.referenceList.ModifyItemEdits(lambda reference: Sdf.Reference(primPath=nested(reference.primPath)))


def _copied(source: Sdf.Layer, path: Sdf.Path, target: str) -> Sdf.Layer:
    layer = Sdf.Layer.CreateAnonymous()
    for above in Sdf.Path(target).GetPrefixes():
        Sdf.CreatePrimInLayer(layer, above).specifier = Sdf.SpecifierDef
    Sdf.CopySpec(source, path, layer, Sdf.Path(target))
    return layer


def _merge(source: Sdf.Layer, layer: Sdf.Layer) -> set[Sdf.Path]:
    """Returns the prims that `layer` has already."""
    kept, waiting = set(), [source.pseudoRoot]
    while waiting:
        for prim in waiting.pop().nameChildren:
            if present := layer.GetPrimAtPath(prim.path):
                kept.add(prim.path)
                if present.instanceable:  # an instance cannot have children of its own
                    present.instanceable = False
                waiting.append(prim)
            else:
                Sdf.CopySpec(source, prim.path, layer, prim.path)
    return kept
