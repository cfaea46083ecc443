import re
from urllib.parse import unquote, urlsplit

import pytest

import spa_jupyter as spa
from tests.docs.pages import INDEX, PAGES, ROOT, Page, spans_of

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def targets(page):
    """Each link that stays in the repository, with its file and its anchor."""
    for link in page.links:
        parts = urlsplit(link)
        if not parts.scheme:
            file = page.path.parent / unquote(parts.path) if parts.path else page.path
            yield link, file.resolve(), unquote(parts.fragment)


@each_page
def test_links_and_images_resolve(page):
    broken = [
        link
        for link, file, anchor in targets(page)
        if not (file.exists() and file.is_relative_to(ROOT))
        or (anchor and anchor not in Page(file).anchors)
    ]
    assert broken == []


def test_the_index_leads_to_every_page():
    linked = {file for _, file, _ in targets(INDEX)}
    assert {page.path for page in PAGES} - linked == {INDEX.path}


def test_every_image_is_shown():
    shown = {file for page in PAGES for _, file, _ in targets(page)}
    assert set((ROOT / "docs" / "images").iterdir()) - shown == set()


@each_page
def test_the_files_functions_and_make_targets_that_it_names_exist(page):
    text = "\n".join([*spans_of(page.tree), *(snippet.text for snippet in page.snippets)])
    folders = "spa_jupyter|kernel_magics|labextension|tests|benchmarks|example_notebooks|docs"
    paths = re.findall(rf"^(?:{folders})/[a-z0-9_./-]*$", text, re.MULTILINE)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert set(re.findall(r"(?<![\w./-])spa\.(\w+)", text)) - set(spa.__all__) == set()
    made = re.findall(r"^([a-z]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"^make ([a-z]+)", text, re.MULTILINE)) - set(made) == set()
