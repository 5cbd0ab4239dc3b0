task: Stack the green block on the red one, and the blue block on top
scene:
  red: &block
    type: RigidObjectCfg
    shape: {type: BoxCfg, size: [0.05, 0.05, 0.05]}
    init_pos: [0.45, 0.0, 0.025]
    material: {color: [0.8, 0.15, 0.15]}
  green: {<<: *block, init_pos: [0.42, 0.22, 0.025], material: {color: [0.15, 0.7, 0.2]}}
  blue: {<<: *block, init_pos: [0.42, -0.22, 0.025], material: {color: [0.15, 0.3, 0.85]}}
objects:
  red: &anywhere {x: [-0.06, 0.06], y: [-0.04, 0.04], yaw: [-3.14, 3.14]}
  green: *anywhere
  blue: *anywhere
steps:
  - pick_up: {object: green}
  - place: {on: red}
  - pick_up: {object: blue}
  - place: {on: green}
  - move_joints: {to: home}
