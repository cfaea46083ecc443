"""A policy holds for the life of a process, so each test that sets one has a process of its own."""

import os
import subprocess
import sys

import pytest

from spa_jupyter.model.policy import BadPolicy, Rules, Settings, read


@pytest.fixture
def policy(tmp_path):
    def write(content):
        path = tmp_path / "policy.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return str(path)

    return write


def python(policy, *arguments):
    environment = {**os.environ, "SPA_POLICY": policy}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_a_policy_has_masks_and_may_turn_data_off(policy):
    text = "\ufeff# ours\r\nmask = ['ssn', '*_email', '\\d{9}']\r\ndata = false\r\n"
    assert read(policy(text)) == Rules(("ssn", "*_email", r"\d{9}"), False)
    assert read(policy("")) == Rules()


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ('# masks = []\ndata = false\nmasks = ["ssn"]', 3, "no key 'masks'"),
        ('mask = ["x"]\n\n[spa]\ndata = false', 3, "no key 'spa'"),
        ('\n"Data" = false', 2, "no key 'Data'"),
        ("\nprivacy.data = false", 2, "no key 'privacy'"),
        ('mask = []\ndata = "false"', 2, "true or false"),
        ("mask = []\ndata = False", 2, "not TOML"),
        ("data = false\ndata = true", 2, "not TOML"),
        ('data = false\nmask = ["ssn"\n', 2, "not TOML"),
        ('\nmask = "ssn"', 2, "is a list"),
        ('mask = [\n  "ssn",\n  "(\\\\d",  # cards\n]', 3, "regular expression"),
        ('mask = [\n  "a7",\n  7,\n]', 3, "not 7"),
        ('mask = [\n  "ssn",\n  "",\n]', 3, "not ''"),
        (b"data = false\n# \xff", 2, "not UTF-8"),
    ],
)
def test_a_mistake_is_named_by_its_line(policy, text, line, said):
    with pytest.raises(BadPolicy, match=rf"policy\.toml, line {line}\).*{said}"):
        read(policy(text))


def test_a_file_that_cannot_be_read_is_named(policy, tmp_path):
    for path in (tmp_path / "absent.toml", tmp_path, policy("#" * 2_000_000)):
        with pytest.raises(BadPolicy, match=str(path)):
            read(str(path))


def test_a_bad_policy_stands_until_it_is_mended(policy, monkeypatch):
    monkeypatch.setenv("SPA_POLICY", policy("date = false"))
    settings = Settings()
    for _ in range(2):
        with pytest.raises(BadPolicy):
            settings.require_policy()
        assert not settings.data
        monkeypatch.delenv("SPA_POLICY", raising=False)
    policy("data = true")
    settings.require_policy()
    assert settings.data


TIGHTENING = """
import os, spa_jupyter as spa
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS
from spa_jupyter.sharing.saving import check_saving

def show():
    print(Masker().text("ssn=123456 city=Bergen"), SETTINGS.data)

show()
spa.configure(mask=["city"], data=False)
show()
del os.environ["SPA_POLICY"]
spa.configure(mask=[], data=True)
show()
check_saving("run.spa", True)
"""


@pytest.mark.parametrize("data", [True, False])
def test_users_can_only_tighten_it(policy, data):
    ran = python(policy(f'mask = ["ssn"]\ndata = {str(data).lower()}'), "-c", TIGHTENING)
    theirs = f"ssn=••• city=Bergen {data}"
    assert ran.stdout.splitlines() == [theirs, "ssn=••• city=••• False", theirs]
    assert "Live values cannot be masked" in ran.stderr


EACH_WAY_IN = """
import spa_jupyter as spa
from IPython import InteractiveShell
from spa_jupyter.cli import main

def block():
    with spa.debug():
        pass

def extension():
    InteractiveShell.instance().extension_manager.load_extension("spa_jupyter")

ways = lambda: spa.configure(), lambda: spa.load("a.spa"), lambda: spa.ignore_exceptions(None)
for way in (block, extension, *ways):
    try:
        way()
    except spa.SpaError as error:
        print(error.slug)
raise SystemExit(main(["run", "job.py"]))
"""


def test_a_bad_policy_stops_each_way_in(policy):
    ran = python(policy('data = false\nmasks = ["ssn"]'), "-c", EACH_WAY_IN)
    assert (ran.returncode, ran.stdout.split()) == (1, ["bad-policy"] * 5)
    assert ran.stderr.startswith("spa: The policy in SPA_POLICY") and "line 2" in ran.stderr
