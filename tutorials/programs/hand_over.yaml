task: Pass the bar from the left arm to the right one, which puts it down
arms:
  left: {init_pos: [0.0, 0.4, 0.0]}
  right: {init_pos: [0.0, -0.4, 0.0]}
scene:
  bar:
    type: RigidObjectCfg
    shape: {type: BoxCfg, size: [0.04, 0.26, 0.045]}
    init_pos: [0.42, 0.45, 0.0225]
    attrs: {mass: 0.1}
    material: {color: [0.9, 0.6, 0.1]}
objects:
  bar: {x: [-0.05, 0.05], y: [-0.06, 0.06], yaw: [-0.4, 0.4]}
steps:
  - pick_up: {arm: left, object: bar}
  - hand_over: {arm: left, to: right, at: [0.35, 0.05, 0.25]}
  - move_joints: {arm: left, to: home}
  - move_held_object: {arm: right, to: [0.4, -0.3, 0.2]}
  - place: {arm: right, at: [0.42, -0.4, 0.0]}
