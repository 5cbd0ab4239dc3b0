"""What both engines simulate: a file's robot from its home pose, with the same servos, on a floor if it needs one."""

import math
from typing import Any, NamedTuple, TypeVar

import mujoco
import numpy as np

from ovphysx.cli.against.parsing import ParsedModel, parse_for_both
from ovphysx.cli.output import counted
from ovphysx.description import Floats
from ovphysx.geometry.arrays import Indices
from ovphysx.geometry.poses import Pose
from ovphysx.importing.blueprint import Joint, Link, Shape
from ovphysx.importing.mjcf.geoms import friction_of
from ovphysx.umbrella.engines.mujoco.quiet import quiet
from ovphysx.usd.diagnostics import keep_notes
from ovphysx.usd.importing.stage import author

# A joint without a position servo gets one that gives way by this much under its load, in radians or metres.
_SAG = {"hinge": 0.25, "slide": 0.02}
_RESERVE = 10.0  # that load is the joint's effort limit, but at most this many times what gravity can put on it
_LEAST_FREQUENCY = 20.0  # rad/s, of such a servo with the inertia that it moves
_LAG = 0.03  # s: its damping over its stiffness, at the least
_EVERY_BIT = 2**31 - 1  # of MuJoCo's collision masks
_FAR = 1e6  # m
_REPLACED = ("OvphysxSensor", "MjcKeyframe", "MjcActuator")  # the joints already have their servos as drives

_Part = TypeVar("_Part", Joint, Link)


class Workload(NamedTuple):
    """Driven joints come in the order of MuJoCo's actuators, and free bodies in that of its joints."""

    stage: Any  # for us
    model: Any  # for MuJoCo
    dt: float
    qpos: Floats  # the home pose, for MuJoCo
    home: dict[str, float]  # the same for us, by the names of the degrees of freedom
    free_poses: dict[str, Floats]  # and by the paths of the free bodies
    driven_names: list[str]
    driven_addresses: Indices  # in qpos
    height_addresses: Indices  # of the free bodies, in qpos
    limits: Floats  # [driven, 2]
    spans: Floats  # each driven joint's range, or what stands for it if there is none
    floor: float  # the height from which others are measured
    changes: list[str]


def load_workload(path: str, fixed_base: bool = False, dt: float | None = None) -> Workload:
    with quiet():
        parsed = parse_for_both(path, fixed_base)
        model = parsed.compiled()
        if not model.nv:
            raise parsed.document.error("has no joints and no free bodies, so there is nothing to time")
        dt = dt or float(model.opt.timestep)
        joints, free_links = _counterparts(parsed, model)
        qpos = _home_pose(parsed, model, joints)
        driven = _add_servos(parsed, model, joints, dt)
        floor = _add_floor(parsed, model, qpos) if free_links else 0.0
        model = _tuned(parsed, dt)

    stage, notes, paths = author(parsed.blueprint)
    keep_notes(stage, notes)
    names = {index: paths[joint].rpartition("/")[2] for index, joint in joints.items()}
    addresses = np.array(model.jnt_qposadr, np.int64)
    home: dict[str, float] = {}
    for index, joint in joints.items():
        if joint.kind == "ball":
            turn = np.empty(3)
            mujoco.mju_quat2Vel(turn, qpos[addresses[index] :][:4], 1.0)
            home |= {f"{names[index]}:{axis}": float(turn[axis]) for axis in range(3)}
        else:
            home[names[index]] = float(qpos[addresses[index]])
    xyzw = np.array([0, 1, 2, 4, 5, 6, 3])
    limits = np.array([(joints[index].lower, joints[index].upper) for index in driven]).reshape(-1, 2)
    widest = [2 * math.pi if joints[index].kind == "hinge" else model.stat.extent for index in driven]
    return Workload(
        stage=stage,
        model=model,
        dt=dt,
        qpos=qpos,
        home=home,
        free_poses={paths[link]: qpos[addresses[index] + xyzw] for index, link in free_links.items()},
        driven_names=[names[index] for index in driven],
        driven_addresses=addresses[driven],
        height_addresses=addresses[list(free_links)] + 2,
        limits=limits,
        spans=np.minimum(limits[:, 1] - limits[:, 0], widest),
        floor=floor,
        changes=parsed.changes,
    )


def _counterparts(parsed: ParsedModel, model: Any) -> tuple[dict[int, Joint], dict[int, Link]]:
    """Returns our hinges, slides and balls, and our free links, by the index of MuJoCo's joint."""
    movable = [joint for joint in parsed.blueprint.joints if joint.kind != "fixed" and not joint.closes_loop]

    def named(parts: list[_Part], name: str) -> _Part | None:
        found = [part for part in parts if part.name == name]
        if len(found) > 1:
            raise parsed.document.error(f"{name} is also what an element without a name is called; rename it")
        return found[0] if found else None

    joints, free_links = {}, {}
    for index, body in enumerate(model.jnt_bodyid.tolist()):
        if model.jnt_type[index] == mujoco.mjtJoint.mjJNT_FREE:
            if link := named(parsed.blueprint.links, model.body(body).name or f"body_{body}"):
                free_links[index] = link
        # What hangs on a mocap body is no articulation here, and MuJoCo makes three joints of a planar one.
        elif model.body_mocapid[model.body_rootid[body]] < 0 and (
            joint := named(movable, model.joint(index).name or f"joint_{index}")
        ):
            joints[index] = joint
    return joints, free_links


def _home_pose(parsed: ParsedModel, model: Any, joints: dict[int, Joint]) -> Floats:
    qpos = np.array(model.qpos0)
    scalars = {index: joint for index, joint in joints.items() if joint.kind != "ball"}
    for index, joint in scalars.items():
        qpos[model.jnt_qposadr[index]] = joint.position
    if parsed.spec.numeric("home") and not model.nkey:
        values, actuated = model.numeric("home").data, model.actuator_trnid[:, 0].tolist()
        if len(values) != len(actuated) or model.actuator_trntype.any() or not set(actuated) <= set(scalars):
            raise parsed.document.error("its numeric `home` must hold a joint position for each actuator")
        qpos[model.jnt_qposadr[actuated]] = values
    elif model.nkey:
        qpos[:] = model.key("home" if parsed.spec.key("home") else 0).qpos
    for index, joint in scalars.items():
        address = model.jnt_qposadr[index]
        qpos[address] = min(max(qpos[address], joint.lower), joint.upper)
    return qpos


def _add_servos(parsed: ParsedModel, model: Any, joints: dict[int, Joint], dt: float) -> list[int]:
    """Replaces MuJoCo's actuators by servos in joint units, which equal our drives. Returns the driven joints."""
    spec, scalars = parsed.spec, {index: joint for index, joint in joints.items() if joint.kind != "ball"}
    is_on_joint = np.isin(
        model.actuator_trntype, [int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT)]
    )
    on_joints = model.actuator_trnid[is_on_joint, 0].tolist()
    driven = [index for index in dict.fromkeys(on_joints) if index in scalars]
    if others := len(is_on_joint) - sum(index in scalars for index in on_joints):
        parsed.changes.append(f"actuators that are on neither a hinge nor a slide are left out ({others})")
    driven = driven or [index for index, joint in scalars.items() if not joint.mimic and joint.lower < joint.upper]
    if slack := [index for index in driven if not joints[index].drive_stiffness]:
        parsed.changes.append(f"a position servo is added to {counted(len(slack), 'joint')}")

    theirs = {joint.id: joint for joint in spec.joints}
    for element in (*spec.sensors, *spec.keys, *spec.actuators):  # we compute sensors only when they are read
        spec.delete(element)
    parsed.blueprint.elements[:] = [each for each in parsed.blueprint.elements if each.kind not in _REPLACED]
    for index in driven:
        joint, twin = joints[index], theirs[index]
        if index in slack:
            # As passive damping, which no effort limit cuts off: MuJoCo integrates a saturated servo explicitly.
            joint.drive_stiffness, damping = _gains(model, index, joint, dt)
            joint.drive_damping, joint.damping = 0.0, joint.damping + damping
            twin.damping[0] += damping
        twin.name = twin.name or f"joint {index} without a name"
        servo = spec.add_actuator(target=twin.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        # The new actuator has inherited whatever the file's top-level default says.
        servo.set_to_position(joint.drive_stiffness, joint.drive_damping)
        servo.gear, servo.group, servo.dyntype = [1, 0, 0, 0, 0, 0], -1, mujoco.mjtDyn.mjDYN_NONE
        servo.ctrllimited = servo.actlimited = twin.actfrclimited = servo.inheritrange = False
        servo.forcelimited = 0 < joint.max_effort < math.inf
        servo.forcerange = [-joint.max_effort, joint.max_effort] if servo.forcelimited else [0, 0]
    return driven


def _gains(model: Any, index: int, joint: Joint, dt: float) -> tuple[float, float]:
    """Returns a servo's stiffness and damping. A leg carries a whole floating robot, an arm only its subtree."""
    body, inertia = model.jnt_bodyid[index], float(model.dof_M0[model.jnt_dofadr[index]])
    root = model.body_rootid[body]
    mass = float(model.body_subtreemass[root if model.body_jntnum[root] else body])
    lever = math.sqrt(inertia / model.body_subtreemass[body]) if joint.kind == "hinge" else 1.0
    load = min(joint.max_effort, _RESERVE * mass * float(np.linalg.norm(model.opt.gravity)) * lever)
    stiffness = max(load / _SAG[joint.kind], inertia * _LEAST_FREQUENCY**2)
    return stiffness, max(math.sqrt(stiffness * inertia), stiffness * max(_LAG, 2 * dt))


def _add_floor(parsed: ParsedModel, model: Any, qpos: Floats) -> float:
    """Adds a floor under the lowest collider if free bodies would otherwise fall. Returns its height, or 0."""
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    collides[model.pair_geom1] = collides[model.pair_geom2] = True
    if (
        not collides.any()
        or not model.opt.gravity[2] < 0
        or (model.body_weldid[model.geom_bodyid[collides]] == 0).any()
    ):
        return 0.0
    plane = parsed.spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1], pos=[0, 0, 0])
    plane.contype = plane.conaffinity = _EVERY_BIT
    model = parsed.compiled()
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    colliders = np.flatnonzero(model.geom_contype | model.geom_conaffinity).tolist()
    height = min(
        (mujoco.mj_geomDistance(model, data, plane.id, geom, _FAR, None) for geom in colliders if geom != plane.id),
        default=0.0,
    )
    plane.pos = [0, 0, height]
    friction = friction_of(plane.condim, *plane.friction.tolist())
    shape = Shape("plane", "Plane", Pose((0.0, 0.0, height)), collides=True, friction=friction)
    parsed.blueprint.links.append(Link("floor", motion="static", shapes=[shape]))
    parsed.changes.append("a floor is added under the lowest collider")
    return float(height)


def _tuned(parsed: ParsedModel, dt: float) -> Any:
    """Compiles the model with the options that MuJoCo's manual advises for speed, and the file's solver settings."""
    spec, integrators = parsed.spec, mujoco.mjtIntegrator
    spec.option.timestep = dt
    if spec.option.integrator in (integrators.mjINT_EULER, integrators.mjINT_RK4):
        spec.option.integrator = integrators.mjINT_IMPLICITFAST
    spec.option.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)  # which a batch cannot have
    spec.compiler.fusestatic = not spec.excludes  # an excluded body must keep its name
    return parsed.compiled()
