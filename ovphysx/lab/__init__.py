"""From a robot file to a trained policy: declared scenes, sensors, kinematics and Gymnasium environments."""

from ovphysx.lab.articulations import Articulation, Robot
from ovphysx.lab.cfg import (
    ArticulationCfg,
    JointDriveCfg,
    LightCfg,
    MaterialCfg,
    RigidBodyAttributesCfg,
    RigidConstraintCfg,
    RigidObjectCfg,
    RigidObjectGroupCfg,
    RobotCfg,
    SimulationManagerCfg,
    TerrainCfg,
)
from ovphysx.lab.envs.randomization import RandomizationCfg
from ovphysx.lab.envs.task import TaskEnv
from ovphysx.lab.manager import SimulationManager
from ovphysx.lab.objects import RigidObject, RigidObjectGroup
from ovphysx.lab.shapes import BoxCfg, CapsuleCfg, ConeCfg, CylinderCfg, HeightFieldCfg, MeshCfg, PlaneCfg, SphereCfg
from ovphysx.lab.training.policy import Policy
from ovphysx.lab.training.replay import play
from ovphysx.lab.training.run import train

__all__ = [
    "Articulation",
    "ArticulationCfg",
    "BoxCfg",
    "CapsuleCfg",
    "ConeCfg",
    "CylinderCfg",
    "HeightFieldCfg",
    "JointDriveCfg",
    "LightCfg",
    "MaterialCfg",
    "MeshCfg",
    "PlaneCfg",
    "Policy",
    "RandomizationCfg",
    "RigidBodyAttributesCfg",
    "RigidConstraintCfg",
    "RigidObject",
    "RigidObjectCfg",
    "RigidObjectGroup",
    "RigidObjectGroupCfg",
    "Robot",
    "RobotCfg",
    "SimulationManager",
    "SimulationManagerCfg",
    "SphereCfg",
    "TaskEnv",
    "TerrainCfg",
    "play",
    "train",
]
