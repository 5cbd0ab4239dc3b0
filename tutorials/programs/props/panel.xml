<mujoco model="panel">
  <worldbody>
    <body name="box">
      <geom type="box" size="0.07 0.14 0.03" pos="0 0 0.03" rgba="0.3 0.3 0.35 1"/>
      <geom type="cylinder" size="0.015 0.01" pos="0 0.08 0.07" contype="0" conaffinity="0"/>
      <body name="button" pos="0 0.08 0.083">
        <joint name="button" type="slide" axis="0 0 -1" range="0 0.012" stiffness="300" springref="-0.003" damping="5"/>
        <geom type="cylinder" size="0.025 0.01" rgba="0.8 0.15 0.15 1"/>
      </body>
      <body name="knob" pos="0 -0.06 0.087">
        <joint name="knob" axis="0 0 1" range="0 270" damping="0.005" frictionloss="0.02" armature="0.0002"/>
        <geom type="cylinder" size="0.022 0.025" rgba="0.85 0.85 0.85 1"/>
      </body>
    </body>
  </worldbody>
</mujoco>
