<mujoco model="cabinet">
  <default><geom type="box" rgba="0.6 0.45 0.3 1" density="400"/></default>
  <worldbody>
    <body name="case">
      <geom size="0.1 0.13 0.04" pos="0 0 0.04"/>
      <geom size="0.1 0.13 0.005" pos="0 0 0.165"/>
      <geom size="0.1 0.005 0.04" pos="0 0.125 0.12"/>
      <geom size="0.1 0.005 0.04" pos="0 -0.125 0.12"/>
      <body name="drawer" pos="0 0 0.12">
        <joint name="runner" type="slide" axis="-1 0 0" range="0 0.17" damping="5" frictionloss="1"/>
        <geom size="0.1 0.115 0.003" pos="0 0 -0.032"/>
        <geom size="0.005 0.115 0.035" pos="-0.105 0 0"/>
        <geom name="handle" size="0.045 0.012 0.015" pos="-0.155 0 0.015" rgba="0.8 0.8 0.8 1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
