task: Put the block on the mat
scene:
  block:
    type: RigidObjectCfg
    shape: {type: BoxCfg, size: [0.05, 0.05, 0.05]}
    init_pos: [0.45, 0.15, 0.025]
    material: {color: [0.8, 0.15, 0.15]}
  mat:
    type: RigidObjectCfg
    shape: {type: BoxCfg, size: [0.12, 0.12, 0.01]}
    init_pos: [0.45, -0.18, 0.005]
    body_type: static
objects:
  block: {x: [-0.08, 0.08], y: [-0.08, 0.08], yaw: [-3.14, 3.14]}
  mat: {x: [-0.08, 0.08], y: [-0.05, 0.05], yaw: [-3.14, 3.14]}
steps:
  - pick_up: {object: block}
  - place: {on: mat}
