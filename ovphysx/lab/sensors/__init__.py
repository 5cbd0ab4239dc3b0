"""Sensors, which ride on a body or stand in an arena, and what they read."""

from ovphysx.lab.sensors.cameras import Camera, CameraCfg, CameraReading, StereoCamera, StereoCameraCfg, StereoReading
from ovphysx.lab.sensors.contact import ContactReading, ContactSensor, ContactSensorCfg
from ovphysx.lab.sensors.height_scan import HeightScan, HeightScanCfg, HeightScanReading
from ovphysx.lab.sensors.imu import Imu, ImuCfg, ImuReading
from ovphysx.lab.sensors.lidar import Lidar, LidarCfg, LidarReading

__all__ = [
    "Camera",
    "CameraCfg",
    "CameraReading",
    "ContactReading",
    "ContactSensor",
    "ContactSensorCfg",
    "HeightScan",
    "HeightScanCfg",
    "HeightScanReading",
    "Imu",
    "ImuCfg",
    "ImuReading",
    "Lidar",
    "LidarCfg",
    "LidarReading",
    "StereoCamera",
    "StereoCameraCfg",
    "StereoReading",
]
