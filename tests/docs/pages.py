"""The README and the manual's pages, read as GitHub reads them."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Snippet:
    place: str
    language: str
    text: str


class Page:
    def __init__(self, path):
        self.path, self.name = path, path.relative_to(ROOT).as_posix()

    @cached_property
    def tree(self):
        markdown = MarkdownIt("commonmark").enable("table")
        return SyntaxTreeNode(markdown.parse(self.path.read_text(encoding="utf-8")))

    @property
    def snippets(self):
        """A block that names no language counts as shell, so that none escapes being run."""
        return [
            Snippet(f"{self.name}:{block.map[0] + 1}", block.info or "sh", block.content)
            for block in within(self.tree, "fence", "code_block")
            if block.info not in ("text", "json", "toml")
        ]

    @property
    def links(self):
        nodes = within(self.tree, "link", "image")
        return [node.attrs.get("href") or node.attrs["src"] for node in nodes]

    @property
    def anchors(self):
        titles = (text_of(heading).lower() for heading in within(self.tree, "heading"))
        return {re.sub(r"[^\w\- ]", "", title).replace(" ", "-") for title in titles}

    @property
    def tables(self):
        """By heading, the rows of its tables. A row is the code spans of each of its cells."""
        tables, rows = {}, []
        for node in self.tree.children:
            if node.type == "heading":
                rows = tables[text_of(node)] = []
            for body in within(node, "tbody"):
                rows += [[spans_of(cell) for cell in row.children] for row in body.children]
        return tables


def within(node, *types):
    return [each for each in node.walk() if each.type in types]


def text_of(node):
    return "".join(each.content for each in within(node, "text", "code_inline"))


def spans_of(node):
    return [each.content for each in within(node, "code_inline")]


README = Page(ROOT / "README.md")
INDEX = Page(ROOT / "docs" / "README.md")
PAGES = [README, *map(Page, sorted((ROOT / "docs").glob("*.md")))]
