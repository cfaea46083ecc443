"""The HTML templates."""

from functools import cache

import jinja2

from spa_jupyter.model.quantities import counted
from spa_jupyter.views.phrases import clip, one_line


def template(name: str) -> jinja2.Template:
    return _environment().get_template(name)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("spa_jupyter.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(clip=clip, line=one_line, counted=counted)
    return environment
