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
from ovphysx.lab.shapes import (
    BoxCfg,
    CapsuleCfg,
    ConeCfg,
    CylinderCfg,
    HeightFieldCfg,
    MeshCfg,
    PlaneCfg,
    ShapeCfg,
    SphereCfg,
)
from ovphysx.lab.sharding import ShardedEnv
from ovphysx.lab.training.evaluation import play
from ovphysx.lab.training.policy import Policy
from ovphysx.lab.training.run import train
from ovphysx.usd.importing import import_mjcf, import_urdf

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
    "ShapeCfg",
    "ShardedEnv",
    "SimulationManager",
    "SimulationManagerCfg",
    "SphereCfg",
    "StereoCamera",
    "StereoCameraCfg",
    "TaskEnv",
    "TerrainCfg",
    "import_mjcf",
    "import_urdf",
    "play",
    "train",
]
