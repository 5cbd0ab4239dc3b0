"""`ovphysx bench FILE --against mujoco`: one robot under the same moving targets in two engines.

`parsing` has each engine read the file, `workload` gives both the same pose, servos and floor, `timing` steps and
times them, and `command` prints the result. They import MuJoCo, so they are imported only on demand.
"""
