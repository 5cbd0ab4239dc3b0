<mujoco model="tray">
  <default><geom type="box" rgba="0.6 0.45 0.3 1" density="400"/></default>
  <worldbody>
    <body name="tray">
      <freejoint/>
      <geom size="0.09 0.22 0.005" pos="0 0 0.005"/>
      <geom name="left_handle" size="0.015 0.02 0.03" pos="0 0.2 0.04"/>
      <geom name="right_handle" size="0.015 0.02 0.03" pos="0 -0.2 0.04"/>
    </body>
  </worldbody>
</mujoco>
