"""From a robot file to a trained policy: declared scenes, sensors, kinematics and Gymnasium environments."""

from ovphysx.lab.appearance import Appearance
from ovphysx.lab.articulations import Articulation, Robot
from ovphysx.lab.cfg import (
    ArticulationCfg,
    JointDriveCfg,
    LightCfg,
    MaterialCfg,
    PhysicsCfg,
    RigidBodyAttributesCfg,
    RigidConstraintCfg,
    RigidObjectCfg,
    RigidObjectGroupCfg,
    RobotCfg,
    SimulationManagerCfg,
    TerrainCfg,
)
from ovphysx.lab.deformables.cfg import (
    ClothCfg,
    DeformableAttributesCfg,
    DeformableObjectCfg,
    GrainsCfg,
    RopeCfg,
    ShellCfg,
)
from ovphysx.lab.deformables.object import DeformableObject
from ovphysx.lab.envs.randomization import RandomizationCfg
from ovphysx.lab.envs.subset import Subset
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
from ovphysx.lab.tasks.cfg import (
    ActionTermCfg,
    CommandTermCfg,
    CurriculumTermCfg,
    EventTermCfg,
    FrameCfg,
    MetricTermCfg,
    ObservationTermCfg,
    RewardTermCfg,
    TaskCfg,
    TermCfg,
    TerminationTermCfg,
)
from ovphysx.lab.tasks.env import ManagedEnv
from ovphysx.lab.tasks.files import load_task
from ovphysx.lab.tasks.scene import Body, Joints, Links, Scene
from ovphysx.lab.terrain import BoxesCfg, GeneratedTerrainCfg, NoiseCfg, SlopeCfg, StairsCfg, TileCfg
from ovphysx.lab.training.cfg import PpoCfg
from ovphysx.lab.training.evaluation import play
from ovphysx.lab.training.export import export_onnx
from ovphysx.lab.training.policy import Policy
from ovphysx.lab.training.run import train
from ovphysx.usd.importing import import_mjcf, import_urdf

__all__ = [
    "ActionTermCfg",
    "Appearance",
    "Articulation",
    "ArticulationCfg",
    "Body",
    "BoxCfg",
    "BoxesCfg",
    "Camera",
    "CameraCfg",
    "CapsuleCfg",
    "ClothCfg",
    "CommandTermCfg",
    "ConeCfg",
    "ContactSensor",
    "ContactSensorCfg",
    "CurriculumTermCfg",
    "CylinderCfg",
    "DeformableAttributesCfg",
    "DeformableObject",
    "DeformableObjectCfg",
    "EventTermCfg",
    "FrameCfg",
    "GeneratedTerrainCfg",
    "GrainsCfg",
    "HeightFieldCfg",
    "HeightScan",
    "HeightScanCfg",
    "Imu",
    "ImuCfg",
    "JointDriveCfg",
    "Joints",
    "Lidar",
    "LidarCfg",
    "LightCfg",
    "Links",
    "ManagedEnv",
    "MaterialCfg",
    "MeshCfg",
    "MetricTermCfg",
    "NoiseCfg",
    "ObservationTermCfg",
    "PhysicsCfg",
    "PlaneCfg",
    "Policy",
    "PpoCfg",
    "RandomizationCfg",
    "RewardTermCfg",
    "RigidBodyAttributesCfg",
    "RigidConstraintCfg",
    "RigidObject",
    "RigidObjectCfg",
    "RigidObjectGroup",
    "RigidObjectGroupCfg",
    "Robot",
    "RobotCfg",
    "RopeCfg",
    "Scene",
    "ShapeCfg",
    "ShardedEnv",
    "ShellCfg",
    "SimulationManager",
    "SimulationManagerCfg",
    "SlopeCfg",
    "SphereCfg",
    "StairsCfg",
    "StereoCamera",
    "StereoCameraCfg",
    "Subset",
    "TaskCfg",
    "TaskEnv",
    "TermCfg",
    "TerminationTermCfg",
    "TerrainCfg",
    "TileCfg",
    "export_onnx",
    "import_mjcf",
    "import_urdf",
    "load_task",
    "play",
    "train",
]
