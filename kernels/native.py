"""The library that was compiled at install time."""

import importlib

HOW_TO_BUILD = "run `make setup` in the checkout, or `pip install .`"

try:
    native = importlib.import_module(".._native", __package__)
except ModuleNotFoundError as error:
    raise ImportError(f"the kernels of ovphysx are not built: {HOW_TO_BUILD}") from error
