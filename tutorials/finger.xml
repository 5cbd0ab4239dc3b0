<mujoco model="finger">
  <compiler angle="radian"/>
  <option timestep="0.002"/>
  <default>
    <joint axis="0 1 0" range="0 1.5" stiffness="0.2" damping="0.02"/>
    <geom type="capsule" size="0.008" fromto="0 0 0 0.05 0 0"/>
  </default>
  <worldbody>
    <geom name="table" type="box" size="0.1 0.1" fromto="0.1 0 -0.02 0.1 0 0"/>
    <site name="palm" pos="-0.02 0 0.05"/>
    <body name="proximal" pos="0 0 0.06">
      <joint name="knuckle"/>
      <geom/>
      <site name="guide" pos="0.03 0 -0.01"/>
      <body name="distal" pos="0.05 0 0">
        <joint name="middle"/>
        <geom/>
        <site name="anchor" pos="0.02 0 -0.01"/>
        <site name="pad" pos="0.05 0 0" size="0.012"/>
      </body>
    </body>
  </worldbody>
  <tendon>
    <spatial name="flexor">
      <site site="palm"/>
      <site site="guide"/>
      <site site="anchor"/>
    </spatial>
  </tendon>
  <actuator>
    <motor name="pull" tendon="flexor" gear="-60" ctrlrange="0 1"/>
  </actuator>
  <sensor>
    <touch name="touch" site="pad"/>
    <framepos name="tip" objtype="site" objname="pad"/>
  </sensor>
  <keyframe>
    <key name="ready" qpos="0.3 0.3" ctrl="0.1"/>
  </keyframe>
</mujoco>
