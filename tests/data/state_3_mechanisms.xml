<mujoco model="bench">
  <compiler angle="radian"/>
  <option timestep="0.004" density="5" viscosity="0.01" wind="1 0 0"/>
  <worldbody>
    <geom type="plane" size="2 2 0.1"/>
    <site name="hook" pos="0 0 1"/>
    <site name="beam" pos="0.6 0.5 0.6"/>
    <body name="upper" pos="0 0 0.3" gravcomp="0.5">
      <joint name="shoulder" axis="0 1 0" range="-1 1" damping="0.2" solreflimit="0.03 1"/>
      <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
      <site name="middle" pos="0.15 0 0.04"/>
      <body name="lower" pos="0.3 0 0">
        <joint name="elbow" axis="0 1 0" damping="0.1"/>
        <geom type="capsule" fromto="0 0 0 0.3 0 0" size="0.02"/>
        <geom name="guide" type="cylinder" size="0.04 0.02" zaxis="0 1 0" mass="0.01"/>
        <site name="wrist" pos="0.15 0 0.03"/>
        <site name="tip" pos="0.3 0 0" size="0.04"/>
      </body>
    </body>
    <body name="wheel" pos="0 -0.5 0.3">
      <joint name="axle" axis="0 1 0"/>
      <geom size="0.05"/>
    </body>
    <body name="box" pos="0.5 0.5 0.06">
      <joint type="free" damping="0.01" armature="0.001"/>
      <geom type="box" size="0.05 0.04 0.05"/>
      <site name="eye" pos="0.02 0 0.05"/>
    </body>
  </worldbody>
  <tendon>
    <fixed name="rope" range="-0.6 0.6" frictionloss="0.02">
      <joint joint="shoulder" coef="0.5"/>
      <joint joint="elbow" coef="1"/>
    </fixed>
    <spatial name="cord" stiffness="20" damping="0.5">
      <site site="hook"/><site site="middle"/><geom geom="guide"/><site site="wrist"/>
    </spatial>
    <spatial name="hoist"><site site="beam"/><site site="eye"/></spatial>
  </tendon>
  <equality>
    <joint name="belt" joint1="axle" joint2="elbow" polycoef="0 2 0.5 0 0"/>
    <weld name="latch" body1="box" active="false"/>
  </equality>
  <actuator>
    <position name="servo" joint="shoulder" kp="10" kv="0.3" ctrlrange="-1 1" forcerange="-3 3"/>
    <motor name="motor" joint="elbow" gear="0.5" ctrlrange="-1 1"/>
    <general name="winch" tendon="hoist" dyntype="filter" dynprm="0.2" gear="-10"/>
    <muscle name="muscle" tendon="cord" force="5" lengthrange="0.8 1.2"/>
    <adhesion name="magnet" body="box" gain="2" ctrlrange="0 1"/>
  </actuator>
  <sensor>
    <jointpos name="angle" joint="shoulder"/>
    <tendonpos name="cord" tendon="cord"/>
    <accelerometer name="imu" site="wrist"/>
    <force name="load" site="wrist"/>
    <touch name="touch" site="tip"/>
    <rangefinder name="range" site="eye"/>
  </sensor>
  <keyframe>
    <key name="raised" qpos="-0.5 0.2 0.42 0.5 0.5 0.2 1 0 0 0" ctrl="-0.5 0 1 0 0" act="1 0"/>
  </keyframe>
</mujoco>
