"""`ovphysx bench FILE --against mujoco`: one robot under the same moving targets in two engines.

`readings` has each engine read the file, `workload` gives both the same pose, servos and floor, `engines` steps them,
`race` times them, and `command` prints the result. They import MuJoCo, so they are imported only when they are needed.
"""
