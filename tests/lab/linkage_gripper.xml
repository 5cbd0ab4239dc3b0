<!-- An arm whose fingers are parallelograms, closed by one servo on a tendon, with a keyframe that sets its control. -->
<mujoco>
  <compiler angle="radian"/>
  <default>
    <geom type="capsule" size="0.02" contype="1" conaffinity="0"/>
    <joint axis="0 1 0" range="-2.6 2.6" armature="0.05"/>
    <default class="bar">
      <geom size="0.003" mass="0.02"/>
      <joint axis="1 0 0" range="-1.5 1.5" armature="0.001" damping="0.01"/>
    </default>
  </default>
  <worldbody>
    <body name="turret" pos="0 0 0.15">
      <joint name="j1" axis="0 0 1"/>
      <geom type="sphere" size="0.04"/>
      <body name="upper">
        <joint name="j2"/>
        <geom fromto="0 0 0 0 0 0.33"/>
        <body name="lower" pos="0 0 0.33">
          <joint name="j3"/>
          <geom fromto="0 0 0 0 0 0.3"/>
          <body name="wrist" pos="0 0 0.3">
            <joint name="j4"/>
            <geom type="sphere"/>
            <body name="palm" childclass="bar">
              <joint name="j5" axis="0 0 1" range="-3 3" armature="0.05"/>
              <geom type="box" size="0.015 0.04 0.02" pos="0 0 0.03" mass="0.3"/>
              <body name="left_driver" pos="0 0.05 0.05">
                <joint name="left_driver" axis="1 0 0" range="0 0.7"/>
                <geom fromto="0 0 0 0 0 0.06"/>
                <body name="left_pad" pos="0 0 0.06">
                  <joint name="left_pad"/>
                  <geom type="box" size="0.012 0.004 0.022" pos="0 -0.004 0.028"/>
                </body>
              </body>
              <body name="left_bar" pos="0 0.07 0.05">
                <joint name="left_bar"/>
                <geom fromto="0 0 0 0 0 0.06"/>
              </body>
              <body name="right_driver" pos="0 -0.05 0.05">
                <joint name="right_driver" axis="-1 0 0" range="0 0.7"/>
                <geom fromto="0 0 0 0 0 0.06"/>
                <body name="right_pad" pos="0 0 0.06">
                  <joint name="right_pad"/>
                  <geom type="box" size="0.012 0.004 0.022" pos="0 0.004 0.028"/>
                </body>
              </body>
              <body name="right_bar" pos="0 -0.07 0.05">
                <joint name="right_bar"/>
                <geom fromto="0 0 0 0 0 0.06"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <equality>
    <connect body1="left_bar" body2="left_pad" anchor="0 0 0.06" solref="0.005 1" solimp="0.99 0.999 0.001"/>
    <connect body1="right_bar" body2="right_pad" anchor="0 0 0.06" solref="0.005 1" solimp="0.99 0.999 0.001"/>
  </equality>
  <tendon>
    <fixed name="both"><joint joint="left_driver" coef="0.5"/><joint joint="right_driver" coef="0.5"/></fixed>
  </tendon>
  <actuator>
    <position name="grip" tendon="both" kp="200" kv="10" ctrlrange="0 0.7"/>
  </actuator>
  <keyframe>
    <key name="home" qpos="0 0.35 1.3 1.4916 0 0 0 0 0 0 0" ctrl="0"/>
  </keyframe>
</mujoco>
