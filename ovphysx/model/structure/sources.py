"""Adding a described stage to the model, and taking it out again."""

from dataclasses import replace

import numpy as np

from ovphysx import limits
from ovphysx.description import SceneDescription
from ovphysx.model import paths
from ovphysx.model.deformables import deformable_table, renamed
from ovphysx.model.joints import joint_table
from ovphysx.model.mechanisms import mechanism_table, with_bodies
from ovphysx.model.model import Model, Settings, Units, settings_in_force
from ovphysx.model.robots import robot_table, with_links
from ovphysx.model.rows import body_table, frame_table, shape_table
from ovphysx.model.structure.draft import Addition, Draft
from ovphysx.model.structure.worlds import flags_by_world, regrouped
from ovphysx.model.table import AnyTable, Column
from ovphysx.model.waking import awakened
from ovphysx.tensors.errors import PhysXValueError


def conflicts(model: Model | Draft, description: SceneDescription) -> list[str]:
    """A line for each scene-wide setting of a further stage that differs from the one in force."""
    lines, new, old = [], settings_of(description), model.settings
    if model.stages and new.units != old.units:
        lines.append(f"/: has {new.units}, but its numbers are used as they are beside {old.units}")
    if new.gravity_is_authored and old.gravity_is_authored and not np.allclose(new.gravity, old.gravity):
        lines.append(f"/: has gravity {new.gravity.tolist()}, but {old.gravity.tolist()} stays in force")
    if new.gravity_is_authored and old.gravity_is_authored and new.units == old.units:
        for name in ("substep_range", "bounce_threshold"):
            if not np.allclose(getattr(new, name), getattr(old, name)):
                lines.append(
                    f"/: has the {name.replace('_', ' ')} {getattr(new, name)}, but {getattr(old, name)} stays in force"
                )
    return lines


def with_source(model: Model, description: SceneDescription, prefix: str, handle: int) -> Model:
    draft = Draft(model)
    return draft.add(loaded(draft, description, prefix, handle)).model()


def loaded(draft: Draft, description: SceneDescription, prefix: str, handle: int) -> Addition:
    model, stages, first_shape = draft.rows, {handle: settings_of(description, prefix)}, draft.next_stage_order
    limits.BODIES.check(len(model.bodies) + len(description.bodies["path"]), "with this stage, the scene would have")
    limits.SHAPES.check(len(model.shapes) + len(description.colliders["path"]), "with this stage, the scene would have")

    def prefixed(table: AnyTable) -> AnyTable:
        return table.having(path=paths.moved(table["path"], "/", [prefix])) if prefix else table

    bodies, units = prefixed(body_table(description, handle)), settings_in_force(draft.stages or stages).units
    shapes = prefixed(shape_table(description, handle, 1 / units.meters_per_unit))
    wanted = {*bodies["path"], *shapes["path"]}
    if taken := [
        path for name in ("bodies", "shapes") for path in getattr(model, name)["path"][draft.at(name, wanted)]
    ]:
        raise PhysXValueError(f"{min(taken)} is already loaded: give add_usd another path_prefix")

    # Authored poses are in the frame of no world; `regrouped` takes them from there.
    bodies = with_links(bodies, description.articulations).having(world=np.full(len(bodies), -1))
    deformables = deformable_table(description.deformables, handle)
    limits.NODES.check(
        len(model.deformables.groups["particle"]) + len(deformables.groups["particle"]),
        "with this stage, the scene would have",
    )
    own = Model(
        deformables=renamed(deformables, "/", [prefix]) if prefix else deformables,
        bodies=bodies,
        shapes=shapes,
        robots=prefixed(robot_table(description.articulations)),
        joints=prefixed(joint_table(description, bodies, first_shape)),
        mechanisms=prefixed(mechanism_table(description.mechanisms)),
        origins=draft.origins,
        status=np.zeros(draft.world_count, np.int32),
    )
    own = regrouped(own, draft.roots, draft.origins)

    def shifted(column: Column, first: int, offset: int) -> Column:
        return np.where(column >= first, column + offset, column)

    return Addition(
        bodies=own.bodies.having(robot=shifted(bodies["robot"], 0, len(model.robots))),
        shapes=own.shapes.having(
            body=shifted(shapes["body"], 0, len(model.bodies)),
            group=shifted(shapes["group"], 1, len(model.groups_collide) - 1),
            stage_order=shapes["stage_order"] + first_shape,
            material=np.where(shapes["material"] == "", shapes["material"], prefix + shapes["material"]),
        ),
        robots=own.robots,
        joints=own.joints.having(bodies=shifted(own.joints["bodies"], 0, len(model.bodies))),
        mechanisms=with_bodies(own.mechanisms, lambda rows: rows + len(model.bodies)),
        deformables=own.deformables,
        frames=prefixed(frame_table(description, handle)),
        exclusions=description.filtered_pairs + len(model.shapes),
        woken=own.shape_worlds(),
        groups=description.groups_collide,
        stages=stages,
    )


def without_source(model: Model, handle: int) -> Model:
    """Removes a stage with its clones, and the last worlds if that leaves them empty."""
    if model.stages.keys() == {handle}:
        return Model()
    model = awakened(model, model.shape_worlds()[model.shapes["handle"] == handle], all_sleepers=True)
    model = model.keeping(model.bodies["handle"] != handle, model.shapes["handle"] != handle)
    model = replace(model, status=flags_by_world(model, model.bodies["world"], model.deformables["world"]))
    names = list(model.roots)
    numbers = {name: number for number, name in enumerate(names)}
    in_use = np.unique(paths.owners(np.concatenate([model.bodies["path"], model.shapes["path"]]), numbers))
    roots = {names[number]: model.roots[names[number]] for number in in_use if number >= 0}
    return replace(
        model.with_world_count(max(roots.values(), default=0) + 1).without_empty_groups(),
        frames=model.frames.take(model.frames["handle"] != handle),
        roots=roots,
        stages={other: settings for other, settings in model.stages.items() if other != handle},
    )


def settings_of(description: SceneDescription, prefix: str = "") -> Settings:
    units = Units(description.meters_per_unit, description.kilograms_per_unit, description.up_axis)
    return Settings(
        units,
        description.gravity,
        description.has_physics_scene,
        description.substep_range,
        description.bounce_threshold,
        replace(description.solver_request, path=prefix + description.solver_request.path),
    )
