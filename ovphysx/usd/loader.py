"""Turns a stage into a `SceneDescription`. `describe` lists the steps of loading in order."""

from collections.abc import Container, Iterator, Sequence
from itertools import accumulate

from pxr import Usd

from ovphysx.description import SceneDescription
from ovphysx.usd.bodies.animations import read_animations
from ovphysx.usd.bodies.conveyors import fill_belts, fill_surface_velocities
from ovphysx.usd.bodies.masses import fill_masses, lighten_links
from ovphysx.usd.bodies.table import body_table, find_forces, read_forces
from ovphysx.usd.colliders.filtering import Filters
from ovphysx.usd.colliders.laws import fill_laws
from ovphysx.usd.colliders.materials import read_materials
from ovphysx.usd.colliders.meshes import collection_paths, is_merged
from ovphysx.usd.colliders.table import collider_table, find_shapes, read_colliders, report_thresholds
from ovphysx.usd.deformables import attachments
from ovphysx.usd.deformables.loading import find_deformables, read_deformables
from ovphysx.usd.diagnostics import read_notes, stage_name, usd_errors
from ovphysx.usd.joints.frames import frame_nodes
from ovphysx.usd.joints.instancers import JointInstancers
from ovphysx.usd.joints.kinematics import Tolerance
from ovphysx.usd.joints.loading import Robots
from ovphysx.usd.joints.prims import is_joint, read_joints
from ovphysx.usd.mechanisms import loading as mechanisms
from ovphysx.usd.mechanisms.builder import Scene
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.attributes import Role
from ovphysx.usd.stage.frames import Frames
from ovphysx.usd.stage.instancers import prototypes_of
from ovphysx.usd.stage.scene import find_scene, read_gravity, read_step_rate, read_substep_range, read_units
from ovphysx.usd.stage.solver_request import read_solver_request
from ovphysx.usd.stage.tree import Node, Tree
from ovphysx.usd.unsupported import report_prims, report_shear

# These relationships name groups and scenes, which do not tie one subtree to another.
_GLOBAL_RELATIONSHIPS = (attributes.FILTERED_GROUPS.name, attributes.SIMULATION_OWNER.name)
_BINDING = Role.BODY | Role.ARTICULATION


def describe(stage: Usd.Stage, only: Sequence[str] | None = None) -> SceneDescription:
    """The physics of a stage at its start time. The stage is only read, and warnings are returned, not issued.

    `only` limits it to some subtrees, as `Tree` explains.
    """
    with usd_errors(stage_name(stage)):
        units = read_units(stage)
        tree = Tree(stage, only)
        scene = find_scene(tree)
        bodies = [node for node in tree.nodes if node.body is node]
        dimensions = find_deformables(tree)
        shapes = find_shapes(tree, dimensions)
        force_prims = find_forces(tree)
        joints = read_joints(tree)
        instancers = JointInstancers(tree)
        materials = read_materials(tree, shapes, scene)
        placed = [tree.nodes[0], *bodies, *(part for parts in materials for part in parts)]
        frames = Frames(
            tree,
            [
                *placed,
                *force_prims,
                *frame_nodes(joints),
                *instancers.frame_nodes(),
                *mechanisms.frame_nodes(tree),
                *attachments.frame_nodes(tree),
            ],
        )
        joints += (instanced := instancers.joints(frames))

        colliders = read_colliders(tree, shapes, materials, frames, units)
        body_rows = body_table(tree, bodies, frames, scene, units)
        guessed = fill_masses(body_rows, tree, bodies, colliders, frames, units)
        collider_rows, owner, hulls, meshes = collider_table(colliders, bodies, frames)
        fill_laws(collider_rows, tree, shapes, materials, colliders.which[owner])

        body_frames = frames.of(bodies)[0]
        force_numbers, forces = read_forces(force_prims, frames)
        animation_numbers, animations = read_animations(tree, bodies, shapes, frames, units)
        body_rows["forces"], body_rows["animation"] = force_numbers[body_frames], animation_numbers[body_frames]
        fill_surface_velocities(body_rows, tree, bodies, frames)
        belts = fill_belts(body_rows, tree, bodies, frames)

        robots = Robots(tree, joints, body_rows, frames, units)
        lighten_links(body_rows, guessed, [articulation.links for articulation in robots.articulations])
        built = mechanisms.read_mechanisms(Scene(tree, frames, body_rows, robots, joints), scene, Tolerance(units))

        deformables = read_deformables(tree, dimensions, frames, units)

        links = robots.links_of_roots()
        collider_rows["report_threshold"] = report_thresholds(tree, shapes, links)[colliders.which[owner]]
        filters = Filters(tree, frames, shapes, colliders.which[owner], colliders.frame[owner], links)
        collider_rows["group"], groups_collide = filters.groups()
        filtered_pairs = filters.pairs(robots.filter(collider_rows, filters))

        step_rate, request = read_step_rate(scene), read_solver_request(scene)  # the report goes by what was read
        report_shear(tree, [*bodies, *shapes], frames)
        report_prims(tree, units)

    return SceneDescription(
        bodies=body_rows,
        colliders=collider_rows,
        hulls=hulls,
        meshes=meshes,
        belts=belts,
        animations=animations,
        forces=forces,
        groups_collide=groups_collide,
        filtered_pairs=filtered_pairs,
        frames=frames.poses(placed),
        gravity=read_gravity(tree, scene, units),
        has_physics_scene=scene is not None,
        meters_per_unit=units.meters_per_unit,
        kilograms_per_unit=units.kilograms_per_unit,
        up_axis=units.up_axis,
        steps_per_second=step_rate,
        substep_range=read_substep_range(tree, scene),
        solver_request=request,
        bounce_threshold=units.read(scene, attributes.BOUNCE_THRESHOLD),
        joint_count=sum(map(is_joint, tree.nodes)) - instancers.prototype_count + len(instanced),
        articulations=robots.articulations,
        joints=robots.joints,
        joint_rows=robots.joint_rows,
        mechanisms=built,
        deformables=deformables,
        scene_path=scene.path if scene else "",
        dependent_prims=_dependent_prims(tree, {each.path for each in built}),
        warnings=(*read_notes(stage), *tree.warnings()),
        remarks=tuple(f"{node.path}: {node[attributes.REMARK]}" for node in tree.nodes if node.has(attributes.REMARK)),
    )


def _dependent_prims(tree: Tree, mechanisms: Container[str]) -> frozenset[str]:
    """Returns the prims below a body, collider, articulation, mechanism or instancer, or that relationships cross.

    It runs after all reading, which is when each node knows its roles.
    """
    found: set[str] = set()
    binding: set[Node | None] = set()
    for node in tree.nodes:
        if node.parent in binding or node.prototype:
            found.add(node.path)
        if (
            node.parent in binding
            or node.prototypes
            or node.collision is node
            or node.deformable is node
            or node.roles & _BINDING
            or node.path in mechanisms
        ):
            binding.add(node)
        for target in _targets(node):
            found |= _lineage(node.path) ^ _lineage(target)
    return frozenset(found)


def _lineage(path: str) -> set[str]:
    return set(accumulate(f"/{name}" for name in path.split("/") if name))


def _targets(node: Node) -> Iterator[str]:
    for name, value in node.authored.items():
        if type(value) is list and name not in _GLOBAL_RELATIONSHIPS:
            yield from (path for path in value if isinstance(path, str) and path.startswith("/"))
    if node.type == "PointInstancer":
        yield from prototypes_of(node.prim)
    if is_merged(node):
        yield from collection_paths(node, "includes")
