"""Drive an MJCF finger by `ctrl` and read its sensors: in each world, a tendon presses it down with another force."""

from pathlib import Path

import numpy as np

from ovphysx import PhysX, TensorType

WORLDS = 64
DT = 0.002
GAIN = 0.01  # of the control, for each newton that is lacking

with PhysX(device="cpu") as physx:
    physx.add_usd(Path(__file__).with_name("finger.xml"))
    physx.clone("/finger", [f"/finger_{i}" for i in range(1, WORLDS)])

    # Each copy of the file has a row. The columns are those of MuJoCo's `ctrl` and `sensordata`.
    controls = physx.create_tensor_binding("/finger*", tensor_type=TensorType.ACTUATOR_CONTROL)
    sensors = physx.create_tensor_binding("/finger*", tensor_type=TensorType.SENSOR_DATA)
    print(f"actuators: {controls.actuator_names}   sensors: {sensors.sensor_names}   keys: {physx.keyframe_names}")
    pull = controls.actuator_names.index("pull")
    touch, tip = sensors.sensor_slices["touch"], sensors.sensor_slices["tip"]

    physx.reset_worlds(np.arange(WORLDS), keyframe="ready")
    ctrl = controls.view()  # live, while sensors are worked out when they are read
    wanted = np.linspace(1, 3, WORLDS)  # N

    for tick in range(301):
        readings = sensors.read()
        force = readings[:, touch][:, 0]
        if tick % 100 == 0:
            height = readings[:, tip][:, 2].max()
            print(
                f"t = {tick * 5 * DT:.0f} s   forces {force[0]:.2f} to {force[-1]:.2f} N   tip height = {height:.4f} m"
            )
        ctrl[:, pull] += GAIN * (wanted - force)
        physx.step_n_sync(5, DT)
