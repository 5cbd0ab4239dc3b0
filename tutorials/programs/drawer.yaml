task: Open the drawer
scene:
  cabinet: {type: ArticulationCfg, fpath: props/cabinet.xml, init_pos: [0.68, 0.0, 0.0]}
objects:
  cabinet: {x: [-0.03, 0.03], y: [-0.12, 0.12], yaw: [-0.3, 0.3]}
steps:
  - slide: {object: cabinet/drawer, to: 0.14}
  - move_end_effector: {to: [0.35, 0.0, 0.35]}
