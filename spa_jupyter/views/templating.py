"""The HTML templates, and what they may call."""

from functools import cache

import jinja2

from spa_jupyter.model.quantities import counted
from spa_jupyter.views import phrases, tables
from spa_jupyter.views.diffs import diff_lines
from spa_jupyter.views.distinctions import distinctions
from spa_jupyter.views.highlighting import excerpt
from spa_jupyter.views.windows import member_table, window_table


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
    environment.filters.update(clip=phrases.clip, line=phrases.one_line, counted=counted)
    environment.globals.update(
        enumerate=enumerate,
        phrases=phrases,
        tables=tables,
        diff_lines=diff_lines,
        distinctions=distinctions,
        excerpt=excerpt,
        member_table=member_table,
        window_table=window_table,
    )
    return environment
