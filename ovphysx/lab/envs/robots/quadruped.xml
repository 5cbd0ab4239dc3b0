<!-- A quadruped of 13 kg with three joints in each leg. -->
<mujoco model="quadruped">
  <default>
    <!-- Its shapes touch the ground, but not each other. -->
    <geom rgba="0.2 0.22 0.25 1" friction="0.8" contype="1" conaffinity="0"/>
    <joint axis="0 1 0" armature="0.01"/>
    <position kp="25" kv="0.5" forcerange="-25 25"/>
    <default class="limb">
      <geom type="capsule" fromto="0 0 -0.03 0 0 -0.16"/>
    </default>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.43">
      <freejoint/>
      <geom type="box" size="0.2 0.06 0.05" mass="6" rgba="0.9 0.55 0.1 1"/>
      <body name="front_left_hip" pos="0.19 0.05 0">
        <joint name="front_left_abduction" axis="1 0 0" range="-45 45"/>
        <geom type="sphere" size="0.04" pos="0 0.04 0" mass="0.6"/>
        <body name="front_left_thigh" pos="0 0.09 0">
          <joint name="front_left_hip" range="-60 150"/>
          <geom class="limb" size="0.022" mass="0.9"/>
          <body name="front_left_shin" pos="0 0 -0.2">
            <joint name="front_left_knee" range="-155 -40"/>
            <geom class="limb" size="0.012" mass="0.2"/>
            <body name="front_left_foot" pos="0 0 -0.2">
              <geom type="sphere" size="0.024" mass="0.05"/>
            </body>
          </body>
        </body>
      </body>
      <body name="front_right_hip" pos="0.19 -0.05 0">
        <joint name="front_right_abduction" axis="1 0 0" range="-45 45"/>
        <geom type="sphere" size="0.04" pos="0 -0.04 0" mass="0.6"/>
        <body name="front_right_thigh" pos="0 -0.09 0">
          <joint name="front_right_hip" range="-60 150"/>
          <geom class="limb" size="0.022" mass="0.9"/>
          <body name="front_right_shin" pos="0 0 -0.2">
            <joint name="front_right_knee" range="-155 -40"/>
            <geom class="limb" size="0.012" mass="0.2"/>
            <body name="front_right_foot" pos="0 0 -0.2">
              <geom type="sphere" size="0.024" mass="0.05"/>
            </body>
          </body>
        </body>
      </body>
      <body name="back_left_hip" pos="-0.19 0.05 0">
        <joint name="back_left_abduction" axis="1 0 0" range="-45 45"/>
        <geom type="sphere" size="0.04" pos="0 0.04 0" mass="0.6"/>
        <body name="back_left_thigh" pos="0 0.09 0">
          <joint name="back_left_hip" range="-60 150"/>
          <geom class="limb" size="0.022" mass="0.9"/>
          <body name="back_left_shin" pos="0 0 -0.2">
            <joint name="back_left_knee" range="-155 -40"/>
            <geom class="limb" size="0.012" mass="0.2"/>
            <body name="back_left_foot" pos="0 0 -0.2">
              <geom type="sphere" size="0.024" mass="0.05"/>
            </body>
          </body>
        </body>
      </body>
      <body name="back_right_hip" pos="-0.19 -0.05 0">
        <joint name="back_right_abduction" axis="1 0 0" range="-45 45"/>
        <geom type="sphere" size="0.04" pos="0 -0.04 0" mass="0.6"/>
        <body name="back_right_thigh" pos="0 -0.09 0">
          <joint name="back_right_hip" range="-60 150"/>
          <geom class="limb" size="0.022" mass="0.9"/>
          <body name="back_right_shin" pos="0 0 -0.2">
            <joint name="back_right_knee" range="-155 -40"/>
            <geom class="limb" size="0.012" mass="0.2"/>
            <body name="back_right_foot" pos="0 0 -0.2">
              <geom type="sphere" size="0.024" mass="0.05"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="front_left_abduction"/>
    <position joint="front_left_hip"/>
    <position joint="front_left_knee"/>
    <position joint="front_right_abduction"/>
    <position joint="front_right_hip"/>
    <position joint="front_right_knee"/>
    <position joint="back_left_abduction"/>
    <position joint="back_left_hip"/>
    <position joint="back_left_knee"/>
    <position joint="back_right_abduction"/>
    <position joint="back_right_hip"/>
    <position joint="back_right_knee"/>
  </actuator>
</mujoco>
