"""What users may rely on changes only on purpose, and nothing internal shows through it."""

import difflib
import inspect
import re
import typing
from dataclasses import is_dataclass
from pathlib import Path

from tools.public_surface import LISTING, MODULES, exports, is_ours, listing, members

ROOT = Path(__file__).parents[1]


def test_the_surface_is_as_listed():
    before, now = LISTING.read_text("utf-8").splitlines(), listing().splitlines()
    changes = "\n".join(difflib.unified_diff(before, now, "listed", "found", lineterm=""))
    assert not changes, f"if this is meant, run `python -m tools.public_surface`:\n{changes}"


def classes_in(hint):
    if inspect.isclass(hint):
        yield hint
    for part in hint if isinstance(hint, list) else typing.get_args(hint):
        yield from classes_in(part)


def annotated(value):
    """A function, or a class's methods and properties, and the class itself if it is a record."""
    if not inspect.isclass(value):
        return [value] * inspect.isfunction(value)
    found = (getattr(each, "fget", getattr(each, "__func__", each)) for each in members(value).values())
    return [*filter(inspect.isfunction, found), *[value] * (is_dataclass(value) or issubclass(value, tuple))]


def test_every_class_that_a_public_name_takes_or_gives_is_exported():
    exported = list(exports().values())
    hints = [hint for value in exported for each in annotated(value) for hint in typing.get_type_hints(each).values()]
    reached = {kind for hint in hints for kind in classes_in(hint) if is_ours(kind)}
    assert reached
    assert [kind for kind in reached if kind not in exported] == []


def test_the_manual_and_the_tutorials_import_only_public_names():
    public = {*exports(), *MODULES}
    texts = [
        path.read_text("utf-8") for form in ("README.md", "docs/**/*.md", "tutorials/*.py") for path in ROOT.glob(form)
    ]
    lines = re.findall(r"^ *from (ovphysx[\w.]*) import (\([^)]*\)|[\w, ]+)", "\n".join(texts), re.MULTILINE)
    imported = {f"{module}.{name}" for module, names in lines for name in re.findall(r"(\w+)(?: as \w+)?", names)}
    assert imported
    assert imported - public == set()
