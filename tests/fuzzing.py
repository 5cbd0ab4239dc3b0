"""How long the seeded fuzz tests run."""

import os


def rounds(quick):
    """OVPHYSX_FUZZ_SCALE multiplies the number. A longer run starts with the rounds of a shorter one."""
    return range(max(1, round(quick * float(os.getenv("OVPHYSX_FUZZ_SCALE", "1")))))
