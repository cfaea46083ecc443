"""Each error has a slug, and each slug has its entry in the manual."""

import ast
import pickle
import pkgutil
from importlib import import_module

import pytest

import spa_jupyter as spa
from spa_jupyter.model.errors import Refused
from tests.docs.pages import ROOT, Page, spans_of, text_of, within

PAGE = Page(ROOT / "docs" / "errors.md")


def descendants(kind):
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


@pytest.fixture(scope="module")
def errors():
    for module in pkgutil.walk_packages(spa.__path__, "spa_jupyter."):
        if "connect" not in module.name:  # it needs packages that are optional
            import_module(module.name)
    return {kind.__name__: kind for kind in (spa.SpaError, *descendants(spa.SpaError))}


@pytest.fixture(scope="module")
def slugs(errors):
    """The slug of each place that makes an error, or None where it has none."""
    found = {}
    for path in (*ROOT.glob("spa_jupyter/**/*.py"), *ROOT.glob("kernel_magics/**/*.py")):
        for call in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(call, ast.Call) and getattr(call.func, "id", None) in errors:
                place = f"{path.relative_to(ROOT)}:{call.lineno}"
                given = next((each.value for each in call.keywords if each.arg == "slug"), None)
                if given is None:
                    found[place] = getattr(errors[call.func.id], "slug", None)
                elif getattr(given, "attr", None) != "slug":  # not another error's, passed on
                    found[place] = ast.literal_eval(given)
    return found


def test_every_error_has_a_slug(slugs):
    assert [place for place, slug in slugs.items() if slug is None] == []


def test_the_slugs_are_the_anchors_of_the_manuals_entries(slugs):
    entries = [text_of(each) for each in within(PAGE.tree, "heading") if each.tag == "h3"]
    assert sorted(entries) == sorted(set(slugs.values()))
    assert set(entries) <= PAGE.anchors


def test_every_class_of_error_and_warning_is_named(errors):
    names = {*errors, *(kind.__name__ for kind in descendants(spa.SpaWarning))}
    named = {span.removeprefix("spa.") for span in spans_of(PAGE.tree)}
    assert {name for name in names if name[0] != "_"} - named == set()


def test_an_error_keeps_its_slug_when_it_is_pickled():
    error = pickle.loads(pickle.dumps(Refused("No.", slug="busy")))
    assert (error.slug, str(error)) == ("busy", "No.")


def test_a_users_mistake_has_its_slug(tmp_path):
    with pytest.raises(spa.SpaError) as caught:
        spa.load(tmp_path / "missing.spa")
    assert caught.value.slug == "bad-path"
