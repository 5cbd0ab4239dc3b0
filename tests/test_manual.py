"""The manual's links lead somewhere, and every public name is described."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import pytest

from tools.public_surface import MODULES, exports

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "tutorials/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The umbrella's names are those of `omni.physics.core`, and are described in docs/reference/engines.md.
PUBLIC = {name: it for name, it in exports().items() if callable(it) and not name.startswith("ovphysx.umbrella")}


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_and_anchor_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found
    assert [f"{page.relative_to(ROOT)}: {link}" for page, link in found if not resolves(page, link)] == []


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/index.md"
    reached = {(index.parent / link.partition("#")[0]).resolve() for link in links(index)}
    assert [page for page in PAGES if page != index and page.resolve() not in reached] == []


def test_the_api_reference_has_every_public_name():
    text = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/reference/api/*.md"))
    modules = re.findall(r"^::: (\S+)$", text, re.MULTILINE)
    assert set(modules) <= set(MODULES)
    shown = {id(value) for name, value in exports().items() if name.rpartition(".")[0] in modules}
    assert [name for name, value in exports().items() if id(value) not in shown] == []


def test_every_page_that_the_code_names_exists():
    folders = ("ovphysx", "kernels", "tensors", "tests", "tools", "tutorials")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".cuh", ".h")]
    named = [(path, page) for path in files for page in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))]
    assert named
    assert [f"{path.name}: {page}" for path, page in named if not (ROOT / page).exists()] == []


def test_every_tutorial_is_listed_in_order():
    listed = [link for link in links(ROOT / "tutorials/README.md") if link.endswith(".py")]
    assert listed == sorted(path.name for path in ROOT.glob("tutorials/*.py"))


def public_members(kind):
    """Its methods and properties, with those that it inherits from classes of ours."""
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] == "ovphysx":
            for name, member in vars(base).items():
                if not name.startswith("_") and (
                    inspect.isroutine(member) or isinstance(member, property | cached_property)
                ):
                    yield name


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_a_docstring_as_do_its_methods(name):
    value = PUBLIC[name]
    assert value.__doc__
    assert not value.__doc__.startswith(f"{value.__name__}(")  # a dataclass without one gets its signature
    if inspect.isclass(value):
        assert [member for member in public_members(value) if not inspect.getdoc(getattr(value, member))] == []


def test_every_file_of_ours_that_the_manual_names_exists():
    form = r"`((?:ovphysx|kernels|tensors|tests|tools|tutorials)/[\w./]+)`"
    named = [(page, path) for page in PAGES for path in re.findall(form, prose(page))]
    assert named
    assert [f"{page.name}: {path}" for page, path in named if not (ROOT / path).exists()] == []
