import hashlib
import json
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_assets_were_built_from_the_present_sources():
    project = ROOT / "labextension"
    sources = [path for path in (project / "src").rglob("[!.]*") if path.is_file()]
    names = ("build.mjs", "package-lock.json", "schema/notebooks.json", "tsconfig.json")
    sources += [project / name for name in names]
    present = {
        path.relative_to(project).as_posix(): hashlib.sha256(
            path.read_bytes().replace(b"\r\n", b"\n")
        ).hexdigest()
        for path in sources
    }
    built = json.loads((ROOT / "spa_jupyter/views/assets/sources.json").read_text())
    assert built == present, "The built assets are stale: run `make frontend` and commit them."
