"""Running a test's function in a process of its own."""

import subprocess
import sys
from pathlib import Path


def in_a_new_process(function):
    """Its assertions hold there, and it neither crashes nor hangs."""
    program = f"import tests.installed_package, {function.__module__} as module; module.{function.__name__}()"
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", f"import sys; sys.path.append({str(root)!r}); {program}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
