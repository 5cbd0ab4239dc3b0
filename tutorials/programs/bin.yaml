task: Put the can in the bin behind the wall
scene:
  can:
    type: RigidObjectCfg
    shape: {type: CylinderCfg, radius: 0.025, height: 0.07}
    init_pos: [0.4, 0.28, 0.035]
    material: {color: [0.9, 0.6, 0.1]}
  wall:
    type: RigidObjectCfg
    shape: {type: BoxCfg, size: [0.3, 0.02, 0.22]}
    init_pos: [0.5, 0.0, 0.11]
    body_type: static
  bin: {type: RigidObjectCfg, fpath: props/bin.xml, init_pos: [0.4, -0.3, 0.0], body_type: static}
  front: {type: CameraCfg, offset_pos: [1.3, 0.3, 0.7], look_at: [0.35, 0.0, 0.15], outputs: [color], width: 128, height: 96}
objects:
  can: {x: [-0.06, 0.06], y: [-0.06, 0.06]}
  wall: {x: [-0.03, 0.03], yaw: [-0.2, 0.2]}
  bin: {x: [-0.05, 0.05], y: [-0.03, 0.03], yaw: [-3.14, 3.14]}
steps:
  - pick_up: {object: can}
  - place: {inside: bin}
  - settle
