"""One interface to many physics engines, with the names of `omni.physics.core`."""
