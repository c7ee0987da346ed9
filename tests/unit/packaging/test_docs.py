"""Checks of the Markdown files: their links, their tables, and their lists of what is shipped."""

import re
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt

from dev import images
from dev.paths import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
MARKDOWN = MarkdownIt().enable("table")


def anchors_of(page):
    """The anchors that GitHub gives a page's headings."""
    tokens = MARKDOWN.parse(page.read_text())
    headings = [tokens[index + 1] for index, token in enumerate(tokens) if token.type == "heading_open"]
    titles = ("".join(part.content for part in heading.children) for heading in headings)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    parts = (part for token in MARKDOWN.parse(page.read_text()) for part in token.children or ())
    for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        url = urlsplit(link)
        target = page.parent / url.path if url.path else page
        if not url.scheme and not (target.exists() and (not url.fragment or url.fragment in anchors_of(target))):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `kind: Run`\n```sh\n# comment\n```\n"
        "[a](#the-kind-run) [b](page.md#comment) ![c](gone.svg) [d](https://example.org/#any)\n\n"
        "| Table |\n| --- |\n| [e](gone.md) |\n"
    )
    assert list(broken_links(page)) == ["page.md#comment", "gone.svg", "gone.md"]


def test_no_row_of_a_table_is_broken_over_lines():
    lines = [(page.name, line) for page in PAGES for line in page.read_text().splitlines()]
    assert [(name, line) for name, line in lines if line.startswith("|") and not line.endswith("|")] == []


@pytest.mark.parametrize(
    ("page", "listing"), [("clouds/eks", r"for name in ([a-z ]+); do aws ecr"), ("releasing", r"The images (.*) \|")]
)
def test_a_list_of_the_images_has_them_all(page, listing):
    (listed,) = re.findall(listing, (ROOT / f"docs/{page}.md").read_text())
    assert {*re.findall(r"[a-z]+", listed)} - {"and"} == {image.name for image in images.PRODUCT}
