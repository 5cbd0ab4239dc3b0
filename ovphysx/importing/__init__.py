"""Reads URDF and MJCF files into a `Blueprint`, which `ovphysx.usd.importing` writes as a stage."""
