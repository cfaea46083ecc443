"""The HTML templates."""

import jinja2

from spa_jupyter.model.quantities import counted
from spa_jupyter.views.phrases import clip, one_line

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("spa_jupyter.views"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(clip=clip, line=one_line, counted=counted)

template = _ENVIRONMENT.get_template
