<!-- A hand with its palm up: three fingers and a thumb opposite them, of four joints each. -->
<mujoco model="hand">
  <default>
    <!-- Its shapes touch other things, but not each other. -->
    <geom type="capsule" size="0.011" mass="0.03" rgba="0.85 0.85 0.9 1" friction="1" contype="1" conaffinity="0"/>
    <joint axis="0 -1 0" range="-10 120" armature="0.001"/>
    <position kp="3" kv="0.1" forcerange="-0.7 0.7"/>
  </default>
  <worldbody>
    <body name="palm" pos="0 0 0.3">
      <geom type="box" size="0.05 0.055 0.012" mass="0.4"/>
      <body name="index_knuckle" pos="0.05 0.035 0" euler="0 0 10">
        <joint name="index_spread" axis="1 0 0" range="-40 40"/>
        <geom type="sphere" size="0.012" mass="0.02"/>
        <body name="index_proximal">
          <joint name="index_base" range="-15 100"/>
          <geom fromto="0 0 0 0.045 0 0"/>
          <body name="index_middle" pos="0.045 0 0">
            <joint name="index_middle"/>
            <geom fromto="0 0 0 0.035 0 0"/>
            <body name="index_tip" pos="0.035 0 0">
              <joint name="index_tip"/>
              <geom fromto="0 0 0 0.025 0 0"/>
            </body>
          </body>
        </body>
      </body>
      <body name="middle_knuckle" pos="0.05 0 0" euler="0 0 0">
        <joint name="middle_spread" axis="1 0 0" range="-40 40"/>
        <geom type="sphere" size="0.012" mass="0.02"/>
        <body name="middle_proximal">
          <joint name="middle_base" range="-15 100"/>
          <geom fromto="0 0 0 0.045 0 0"/>
          <body name="middle_middle" pos="0.045 0 0">
            <joint name="middle_middle"/>
            <geom fromto="0 0 0 0.035 0 0"/>
            <body name="middle_tip" pos="0.035 0 0">
              <joint name="middle_tip"/>
              <geom fromto="0 0 0 0.025 0 0"/>
            </body>
          </body>
        </body>
      </body>
      <body name="ring_knuckle" pos="0.05 -0.035 0" euler="0 0 -10">
        <joint name="ring_spread" axis="1 0 0" range="-40 40"/>
        <geom type="sphere" size="0.012" mass="0.02"/>
        <body name="ring_proximal">
          <joint name="ring_base" range="-15 100"/>
          <geom fromto="0 0 0 0.045 0 0"/>
          <body name="ring_middle" pos="0.045 0 0">
            <joint name="ring_middle"/>
            <geom fromto="0 0 0 0.035 0 0"/>
            <body name="ring_tip" pos="0.035 0 0">
              <joint name="ring_tip"/>
              <geom fromto="0 0 0 0.025 0 0"/>
            </body>
          </body>
        </body>
      </body>
      <body name="thumb_knuckle" pos="-0.05 0 0" euler="0 0 180">
        <joint name="thumb_spread" axis="1 0 0" range="-40 40"/>
        <geom type="sphere" size="0.012" mass="0.02"/>
        <body name="thumb_proximal">
          <joint name="thumb_base" range="-15 100"/>
          <geom fromto="0 0 0 0.045 0 0"/>
          <body name="thumb_middle" pos="0.045 0 0">
            <joint name="thumb_middle"/>
            <geom fromto="0 0 0 0.035 0 0"/>
            <body name="thumb_tip" pos="0.035 0 0">
              <joint name="thumb_tip"/>
              <geom fromto="0 0 0 0.025 0 0"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="index_spread"/>
    <position joint="index_base"/>
    <position joint="index_middle"/>
    <position joint="index_tip"/>
    <position joint="middle_spread"/>
    <position joint="middle_base"/>
    <position joint="middle_middle"/>
    <position joint="middle_tip"/>
    <position joint="ring_spread"/>
    <position joint="ring_base"/>
    <position joint="ring_middle"/>
    <position joint="ring_tip"/>
    <position joint="thumb_spread"/>
    <position joint="thumb_base"/>
    <position joint="thumb_middle"/>
    <position joint="thumb_tip"/>
  </actuator>
</mujoco>
