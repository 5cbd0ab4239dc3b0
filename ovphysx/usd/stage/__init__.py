"""One pass over a stage: its prims, their checked attributes, instances and frames."""
