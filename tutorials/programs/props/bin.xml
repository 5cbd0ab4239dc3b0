<mujoco model="bin">
  <default><geom type="box" rgba="0.2 0.4 0.7 1"/></default>
  <worldbody>
    <body name="bin">
      <freejoint/>
      <geom size="0.1 0.1 0.005" pos="0 0 0.005"/>
      <geom size="0.005 0.1 0.04" pos="0.095 0 0.05"/>
      <geom size="0.005 0.1 0.04" pos="-0.095 0 0.05"/>
      <geom size="0.09 0.005 0.04" pos="0 0.095 0.05"/>
      <geom size="0.09 0.005 0.04" pos="0 -0.095 0.05"/>
    </body>
  </worldbody>
</mujoco>
