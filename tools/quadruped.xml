<!-- A robot of capsules, which `make gpu-check` times in both engines. -->
<mujoco model="quadruped">
  <compiler angle="degree"/>
  <option timestep="0.005"/>
  <default>
    <!-- The robot's shapes touch the ground, but not each other. -->
    <geom friction="0.5" contype="1" conaffinity="0"/>
    <joint axis="0 1 0"/>
    <position kp="57" kv="1.7" forcerange="-20 20"/>
    <default class="limb">
      <geom type="capsule" size="0.025 0.1" pos="0 0 -0.1" density="1000"/>
    </default>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1" contype="0" conaffinity="1"/>
    <body name="torso" pos="0 0 0.4">
      <freejoint/>
      <geom type="box" size="0.25 0.11 0.05" mass="6"/>
      <body pos="0.2 0.14 0" childclass="limb">
        <joint name="front_left_hip" range="-60 90"/>
        <geom/>
        <body pos="0 0 -0.2">
          <joint name="front_left_knee" range="-140 0"/>
          <geom/>
        </body>
      </body>
      <body pos="0.2 -0.14 0" childclass="limb">
        <joint name="front_right_hip" range="-60 90"/>
        <geom/>
        <body pos="0 0 -0.2">
          <joint name="front_right_knee" range="-140 0"/>
          <geom/>
        </body>
      </body>
      <body pos="-0.2 0.14 0" childclass="limb">
        <joint name="back_left_hip" range="-60 90"/>
        <geom/>
        <body pos="0 0 -0.2">
          <joint name="back_left_knee" range="-140 0"/>
          <geom/>
        </body>
      </body>
      <body pos="-0.2 -0.14 0" childclass="limb">
        <joint name="back_right_hip" range="-60 90"/>
        <geom/>
        <body pos="0 0 -0.2">
          <joint name="back_right_knee" range="-140 0"/>
          <geom/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="front_left_hip"/>
    <position joint="front_left_knee"/>
    <position joint="front_right_hip"/>
    <position joint="front_right_knee"/>
    <position joint="back_left_hip"/>
    <position joint="back_left_knee"/>
    <position joint="back_right_hip"/>
    <position joint="back_right_knee"/>
  </actuator>
  <custom>
    <numeric name="home" data="0.61 -1.22 0.61 -1.22 0.61 -1.22 0.61 -1.22"/>
  </custom>
</mujoco>
