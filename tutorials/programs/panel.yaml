task: Press the button, and turn the knob a quarter turn
scene:
  panel: {type: ArticulationCfg, fpath: props/panel.xml, init_pos: [0.45, 0.0, 0.0]}
objects:
  panel: {x: [-0.05, 0.05], y: [-0.12, 0.12], yaw: [-0.8, 0.8]}
steps:
  - press: {object: panel/button, to: 0.01, tolerance: 0.002}
  - twist: {object: panel/knob, to: 1.57}
