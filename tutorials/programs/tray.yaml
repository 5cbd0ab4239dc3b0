task: Carry the tray with the cup on it to the stand
arms:
  left: {init_pos: [0.0, 0.45, 0.0]}
  right: {init_pos: [0.0, -0.45, 0.0]}
scene:
  tray: {type: RigidObjectCfg, fpath: props/tray.xml, init_pos: [0.25, 0.0, 0.0]}
  cup:
    type: RigidObjectCfg
    shape: {type: CylinderCfg, radius: 0.03, height: 0.05}
    init_pos: [0.25, 0.0, 0.035]
    material: {color: [0.8, 0.15, 0.15]}
  stand:
    type: RigidObjectCfg
    shape: {type: BoxCfg, size: [0.14, 0.2, 0.08]}
    init_pos: [0.48, 0.0, 0.04]
    body_type: static
objects:
  tray: {x: [-0.03, 0.03], y: [-0.03, 0.03], yaw: [-0.15, 0.15]}
  cup: {follows: tray, x: [-0.03, 0.03], y: [-0.05, 0.05]}
  stand: {x: [-0.01, 0.02], y: [-0.02, 0.02]}
steps:
  - coordinated_pickment: {arms: [left, right], object: tray}
  - coordinated_placement: {arms: [left, right], on: stand}
  - parallel:
      - [move_joints: {arm: left, to: home}]
      - [move_joints: {arm: right, to: home}]
  - expect: {object: cup, on: tray}
