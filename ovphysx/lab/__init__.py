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
from ovphysx.lab.sensors import (
    Camera,
    CameraCfg,
    ContactSensor,
    ContactSensorCfg,
    HeightScan,
    HeightScanCfg,
    Imu,
    ImuCfg,
    Lidar,
    LidarCfg,
    StereoCamera,
    StereoCameraCfg,
)
from ovphysx.lab.shapes import BoxCfg, CapsuleCfg, ConeCfg, CylinderCfg, HeightFieldCfg, MeshCfg, PlaneCfg, SphereCfg
from ovphysx.lab.sharding import ShardedEnv

__all__ = [
    "Articulation",
    "ArticulationCfg",
    "BoxCfg",
    "Camera",
    "CameraCfg",
    "CapsuleCfg",
    "ConeCfg",
    "ContactSensor",
    "ContactSensorCfg",
    "CylinderCfg",
    "HeightFieldCfg",
    "HeightScan",
    "HeightScanCfg",
    "Imu",
    "ImuCfg",
    "JointDriveCfg",
    "Lidar",
    "LidarCfg",
    "LightCfg",
    "MaterialCfg",
    "MeshCfg",
    "PlaneCfg",
    "RandomizationCfg",
    "RigidBodyAttributesCfg",
    "RigidConstraintCfg",
    "RigidObject",
    "RigidObjectCfg",
    "RigidObjectGroup",
    "RigidObjectGroupCfg",
    "Robot",
    "RobotCfg",
    "ShardedEnv",
    "SimulationManager",
    "SimulationManagerCfg",
    "SphereCfg",
    "TaskEnv",
    "StereoCamera",
    "StereoCameraCfg",
    "TerrainCfg",
]
