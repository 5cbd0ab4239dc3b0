"""Reads the laws of MuJoCo's actuators, and makes the servos among them their joints' drives."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ovphysx.mechanisms import UNBOUNDED, ActuatorLaw, drive_of
from ovphysx.tensors.flags import Dynamics
from ovphysx.usd.joints.prims import Joint
from ovphysx.usd.stage import attributes
from ovphysx.usd.stage.tree import Node, Tree

ACTUATOR = "MjcActuator"
_DYNAMICS = [kind.name.lower() for kind in Dynamics]


def read_servos(tree: Tree, joints: Sequence[Joint]) -> None:
    """Gives the joints their `servos`."""
    by_path = {joint.node.path: joint for joint in joints}
    acting: dict[Joint, dict[Node, ActuatorLaw]] = defaultdict(dict)
    for node in tree.of_type(ACTUATOR):
        joint = by_path.get(next(iter(node[attributes.TARGET]), ""))
        if joint and len(joint.dofs) == 1 and (law := read_law(node, by_path)):
            acting[joint][node] = law

    for joint in joints:
        least, greatest = joint.node.range(*attributes.ACTUATION_RANGE)
        nodes, drive = list(acting[joint]), drive_of(list(acting[joint].values()))
        joint.servos = {nodes[place]: kind for place, kind in drive.servos.items()}
        for dof in joint.dofs.values():
            # A file that has both describes one motor twice, for two engines.
            if drive.servos and not dof.is_driven():
                _, dof.stiffness, dof.damping, dof.max_force, dof.position_target, dof.velocity_target = drive
                dof.is_acceleration = False
            dof.max_force = min(dof.max_force, max(-least, greatest))


def read_law(node: Node, joints: Mapping[str, Joint]) -> ActuatorLaw | None:
    """None if it has a kind of gain, bias or dynamics that is not simulated."""
    gain_type, bias_type, dynamics = (
        node[each] for each in (attributes.GAIN_TYPE, attributes.BIAS_TYPE, attributes.DYNAMICS_TYPE)
    )
    gain, bias, gear = node[attributes.GAIN], node[attributes.BIAS], node[attributes.GEAR][0]
    gains = {"fixed": (gain[0], 0.0, 0.0), "affine": gain[:3], "muscle": (gain[2], 0.0, 0.0)}
    biases = {"none": (0.0, 0.0, 0.0), "affine": bias[:3], "muscle": (bias[2] * bias[7], 0.0, 0.0)}
    if gain_type not in gains or bias_type not in biases or dynamics not in _DYNAMICS:
        return None
    controls = node.range(*attributes.CONTROL_RANGE)
    joint, share = joints.get(next(iter(node[attributes.TARGET]), "")), node[attributes.INHERIT_RANGE]
    for dof in joint.dofs.values() if joint and share and controls == UNBOUNDED else ():
        if dof.is_limited():
            middle, half = (dof.lower + dof.upper) / 2, share * (dof.upper - dof.lower) / 2
            controls = middle - half, middle + half
    forces, is_muscle = node.range(*attributes.FORCE_RANGE), "muscle" in (gain_type, bias_type)
    return ActuatorLaw(
        gear, gains[gain_type], biases[bias_type], controls, forces, Dynamics[dynamics.upper()], is_muscle
    )
