"""MkDocs hooks that let one relative link work both in the repository and in the built manual.

MkDocs serves only what is in `docs/`. A file elsewhere that a page links to, such as a tutorial, is added to the site
as a page under `repository/`, and the link is pointed at that page.
"""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
_RELATIVE_LINK = re.compile(r"(?<=\]\()[^\s:#)]+(?=[#)])")


def _site_path(path: str) -> str:
    """Where a file of the repository is among the site's sources."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def _relinked(text: str, path: str, visit: Callable[[str], object] = str) -> str:
    """The Markdown of the file at `path`, with the site's links. `visit` gets each file that it links to."""

    def replace(link: re.Match[str]) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), link[0]))
        if not (ROOT / target).is_file():
            return link[0]  # code that looks like a link, or a broken one, which MkDocs reports
        visit(target)
        return posixpath.relpath(_site_path(target), posixpath.dirname(_site_path(path)) or ".")

    return _RELATIVE_LINK.sub(replace, text)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    seen = set()

    def add(path: str) -> None:
        if path.startswith("docs/") or path in seen:
            return
        seen.add(path)
        text = (ROOT / path).read_text("utf-8")
        if path.endswith(".md"):
            text = _relinked(text, path, add)
        else:
            text = f"# {path}\n\n````{Path(path).suffix[1:]}\n{text}\n````\n"
        files.append(File.generated(config, _site_path(path), content=text, inclusion=InclusionLevel.NOT_IN_NAV))

    for page in files.documentation_pages():
        _relinked(page.content_string, f"docs/{page.src_uri}", add)
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    return markdown if page.file.generated_by else _relinked(markdown, f"docs/{page.file.src_uri}")
