"""No view can be given model data that has not passed the gate."""

import ast
import importlib
import inspect
import random
import re
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from sample_runs import failed_run, group

import spa_jupyter as spa
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.model.failures import Finding, InputRecord
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.runs import TracedInput, TracedInputs
from spa_jupyter.model.values import Preview
from spa_jupyter.views import static, text
from spa_jupyter.views.reports import slowness
from spa_jupyter.views.saved import saved_view
from spa_jupyter.views.widget import Panel
from tests.model import planting

ROOT = Path(spa.__file__).parent.parent
VIEWS = "spa_jupyter.views"
WORD = planting.word(random.Random(0))
# Each gives a phrase that goes back into model data, and so to a view.
PHRASES = {"failure_of_command", "location"}


def used_outside_views():
    files = [*ROOT.glob("spa_jupyter/**/*.py"), *ROOT.glob("kernel_magics/*.py")]
    for file in (each for each in files if "views" not in each.relative_to(ROOT).parts):
        nodes = list(ast.walk(ast.parse(file.read_text())))
        imports = (n for n in nodes if isinstance(n, ast.ImportFrom) and VIEWS in (n.module or ""))
        for node, name in ((n, alias) for n in imports for alias in n.names):
            with suppress(ModuleNotFoundError):
                importlib.import_module(f"{node.module}.{name.name}")
            module = getattr(importlib.import_module(node.module), name.name)
            if not inspect.ismodule(module):
                yield module
                continue
            yield from (
                getattr(module, each.attr, None)
                for each in nodes
                if isinstance(each, ast.Attribute) and ast.unparse(each.value) == name.name
            )


def takes_model_data(function):
    return re.search(r"spa_jupyter\.model\.", str(inspect.signature(function)).split(" -> ")[0])


def test_every_view_that_takes_model_data_is_gated():
    entries = set()
    for used in used_outside_views():
        is_view = inspect.isclass(used) and not hasattr(used, "__dataclass_fields__")
        members = [m for n, m in vars(used).items() if not re.match("_[a-z]", n)] if is_view else []
        entries.update(filter(inspect.isfunction, [used, *members]))
    entries = {each for each in entries if takes_model_data(each) and each.__name__ not in PHRASES}
    assert {text.run_text, text.RunTotals.add, slowness.text, Panel.show} <= entries
    assert not [each.__qualname__ for each in entries if not hasattr(each, "is_gated")]


def drawn(run):
    panel = Panel(run, print)
    return panel.get_state([name for name in panel.keys if name[0] != "_"])


@pytest.mark.parametrize("view", [text.run_text, static.static_bundle, saved_view, drawn])
def test_a_view_masks_what_its_caller_forgot_to(view):
    raw = f"NEAR password={WORD}"
    traced = TracedInputs("0", (TracedInput(raw, Preview("str", repr(raw))),))
    run = failed_run(
        groups=(replace(group(), message=raw, hint=raw),),
        findings=(Finding("any", raw, raw, [raw], (Preview("str", repr(raw)),)),),
        traces=(traced,),
        name=raw,
    )
    assert "NEAR" in str(view(run))
    assert WORD not in str(view(run))


def test_a_secret_that_is_seen_later_is_hidden_in_what_came_before():
    masker, sketch = Masker(), Sketcher().sketch
    traced = TracedInputs("0", (TracedInput("a file", masker.preview(sketch(["ann", WORD]))),))
    run = failed_run(groups=(replace(group(), message=f"bad {WORD}"),), traces=(traced,))
    assert shareable(run) is run
    masker.learn(sketch(WORD), "password")
    assert WORD not in repr(shareable(run))
    assert shareable(run) is shareable(run)


def test_spas_own_errors_and_warnings_are_masked():
    with pytest.raises(spa.SpaError) as raised:
        spa.configure(data=f"password={WORD}")
    with pytest.warns(spa.SpaWarning) as warned:
        warnings.warn(f"password={WORD}", spa.SpaWarning, stacklevel=1)
    assert WORD not in repr([raised.value, warned[0].message])


def test_without_data_a_partitions_folder_loses_its_value():
    file = "/visits/patient=Ada/part-0.csv"
    spa.configure(data=False)
    try:
        place = shareable(InputRecord(None, file, 0, file))
    finally:
        spa.configure()
    assert place.file == place.source == "/visits/patient=…/part-0.csv"
