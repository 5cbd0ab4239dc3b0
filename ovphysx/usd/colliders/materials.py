"""Finds the physics material of each collider."""

from collections.abc import Sequence
from typing import NamedTuple

from pxr import Usd, UsdShade

from ovphysx.description import CombineMode
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Attribute
from ovphysx.usd.stage.tree import Node, Tree

_MATERIAL_APIS = {"PhysicsMaterialAPI", "PhysxMaterialAPI", "NewtonMaterialAPI"}
_MODES = {mode.name.lower(): mode for mode in CombineMode}


class Material(NamedTuple):
    static_friction: float = 0.5
    dynamic_friction: float = 0.5
    restitution: float = 0.0
    friction_mode: CombineMode = CombineMode.AVERAGE
    restitution_mode: CombineMode = CombineMode.AVERAGE
    stiffness: float = 0.0
    damping: float = 0.0
    damping_mode: CombineMode = CombineMode.AVERAGE
    acceleration_spring: bool = False
    torsional_friction: float = 0.0
    rolling_friction: float = 0.0
    density: float = 0.0  # 0 if it gives none
    path: str = ""
    geom_friction: tuple[float, ...] = (0.0, 0.0, 0.0)  # as in a ContactLaw
    has_friction_mode: bool = False


Materials = dict[Node, Material]  # of one collider: its own first, then those of the subsets that have another


def read_materials(tree: Tree, colliders: Sequence[Node], scene: Node | None) -> list[Materials]:
    """For each collider its bound material, or else the scene's, or else the default."""
    for node in tree.of_type("Material"):
        node.roles |= attributes.Role.MATERIAL
    fallback = (scene and _bound_materials(tree, [scene])[0]) or Material()
    meshes = {node for node in colliders if node.type == "Mesh"}
    subsets = [node for node in tree.of_type("GeomSubset") if node.parent in meshes]
    nodes = [*colliders, *subsets]
    bound = dict(zip(nodes, _bound_materials(tree, nodes), strict=True))

    materials = {node: {node: bound[node] or fallback} for node in colliders}
    for subset in subsets:
        if subset.parent and (material := bound[subset]) and material is not bound[subset.parent]:
            if subset.value("elementType") == "face":
                materials[subset.parent][subset] = material
            else:
                tree.warn(subset, "only a subset of faces can have a physics material; this one's is ignored")
    return list(materials.values())


def _bound_materials(tree: Tree, nodes: Sequence[Node]) -> list[Material | None]:
    bound, bindings = UsdShade.MaterialBindingAPI.ComputeBoundMaterials([node.prim for node in nodes], "physics")
    prims = [material.GetPrim() for material in bound]
    read = {prim: _read(tree, prim) for prim in dict.fromkeys(prims) if prim}
    materials = [read.get(prim) for prim in prims]

    # USD falls back on the binding for rendering, which need not have any physics. A physics binding must.
    for node, material, binding in zip(nodes, materials, bindings, strict=True):
        if material is None and binding and "physics" in binding.SplitName():
            owner = tree.by_path.get(binding.GetPrim().GetPath().pathString, node)
            if targets := binding.GetTargets():
                tree.warn(owner, f"{targets[-1]} is missing or is not a physics material; the default is used")
    return materials


def _read(tree: Tree, prim: Usd.Prim) -> Material | None:
    # A material may be bound from where the walk does not go, such as below a class.
    node = tree.by_path.get(prim.GetPath().pathString) or Node(prim, None, 0, tree.time)
    if not (
        node.authored or any(api in _MATERIAL_APIS or api.endswith("DeformableMaterialAPI") for api in node.schemas)
    ):
        return None
    dynamic_friction = node[attributes.DYNAMIC_FRICTION]
    return Material(
        max(node[attributes.STATIC_FRICTION], dynamic_friction),
        dynamic_friction,
        node[attributes.RESTITUTION],
        _mode(node, attributes.FRICTION_MODE),
        _mode(node, attributes.RESTITUTION_MODE),
        node[attributes.STIFFNESS],
        node[attributes.DAMPING],
        _mode(node, attributes.DAMPING_MODE),
        node[attributes.ACCELERATION_SPRING],
        _or_fallback(node, attributes.TORSIONAL_FRICTION),
        _or_fallback(node, attributes.ROLLING_FRICTION),
        node[attributes.DENSITY],
        node.path,
        _geom_friction(node),
        node.has(attributes.FRICTION_MODE),
    )


def _geom_friction(node: Node) -> tuple[float, ...]:
    """MuJoCo's converter does not author its defaults, so those hold wherever its API is applied."""
    friction = [node[attributes.DORMANT_FRICTION]]
    for own, newtons in (
        (attributes.MJC_TORSIONAL_FRICTION, attributes.TORSIONAL_FRICTION),
        (attributes.MJC_ROLLING_FRICTION, attributes.ROLLING_FRICTION),
    ):
        value = node.first(own, newtons)
        fallback = own.default if "MjcMaterialAPI" in node.schemas else attributes.fallback(newtons, node.schemas)
        friction.append(fallback if value is None else value)
    return tuple(friction)


def _or_fallback(node: Node, attribute: Attribute) -> float:
    return float(node[attribute]) if node.has(attribute) else attributes.fallback(attribute, node.schemas)


def _mode(node: Node, attribute: Attribute) -> CombineMode:
    return _MODES[node.choice(attribute, tuple(_MODES))]
