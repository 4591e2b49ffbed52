"""Fills the HTML templates of reports and records."""

from collections.abc import Callable, Mapping
from typing import Any

import jinja2


def render(
    template: str, filters: Mapping[str, Callable[[Any], str]], values: Mapping[str, object]
) -> str:
    """`template` is a path below this package. Whatever is filled in stays text."""
    folder, _, name = template.rpartition("/")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, folder),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(filters, words=lambda name: name.replace("_", " "))
    return environment.get_template(name).render(values)
