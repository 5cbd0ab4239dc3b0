"""A pytest plugin that makes the tests import the installed package, be it editable or from a wheel.

pytest puts the checkout first on `sys.path`, where `ovphysx/` has no compiled kernels and would hide a wheel's.
"""

import importlib
import sys
from pathlib import Path

_CHECKOUT = Path(__file__).resolve().parents[1]

sys.path.sort(key=lambda entry: Path(entry).resolve() == _CHECKOUT)
importlib.import_module("ovphysx")


def pytest_configure(config):
    # Not in pyproject.toml: pytest would import the package for it before this plugin has run.
    config.addinivalue_line("filterwarnings", "error::ovphysx.PhysXWarning")
