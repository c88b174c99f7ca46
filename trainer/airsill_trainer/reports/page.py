"""Writes a report: one HTML file that loads nothing from elsewhere.

A report's template extends `base.html`, whose opening comment lists its blocks. `parts.html` has
the macros that reports share, and `plots` and `route_map` draw their pictures.
"""

import re
from functools import cache
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from airsill_trainer.formatting import number


def render(template: str, **context: object) -> str:
    """A file of `templates/`, filled in. All text is escaped, except a picture."""
    return _templates().get_template(template).render(**context)


def write(path: Path, template: str, **context: object) -> None:
    html = render(template, **context)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(html, encoding="utf-8")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": number, "sections": _sections}
    templates.globals["version"] = version("airsill")
    return templates


def _sections(content: str) -> list[tuple[str, Markup]]:
    """The id and title of each section of rendered, and so escaped, HTML."""
    headings = re.findall(r'<h2 id="([\w-]+)">(.*?)</h2>', content)
    return [(anchor, Markup(title)) for anchor, title in headings]
