"""One way to put Plotly and its data into a page that works offline."""

import base64
import html
import zlib
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from pytest_npucov.report.text import shorten
from pytest_npucov.support.errors import NpucovError, printable
from pytest_npucov.support.records import to_json
from pytest_npucov.support.version import __version__

Chart = dict[str, Any]
"""A Plotly figure as plain data. Every name in it has been through `label`."""


def label(text: str, width: int = 90) -> str:
    """Escape text for Plotly, which would read tags, entities, `%{}` and TeX between dollars."""
    escaped = html.escape(shorten(printable(text), width), quote=False)
    return escaped.replace("%{", "&#37;{").replace("$", "&#36;")


def tips(*lines: str) -> str:
    """Return these lines as the text of a hover box."""
    return "<br>".join(label(line) for line in lines if line)


def packed(data: object) -> str:
    """Return data as compressed JSON in base 64, which is small and cannot end an HTML tag."""
    return base64.b64encode(zlib.compress(to_json(data).encode())).decode()


def address(**names: str) -> str:
    """Return the link to a part of the page, such as `#model=net&layer=layers.2`."""
    given = {key: printable(name) for key, name in names.items() if name}
    return f"#{urlencode(given, safe='{,}')}"


def page_html(template: str, **values: object) -> str:

    def plain(value: object) -> object:
        is_text = isinstance(value, str) and not isinstance(value, Markup)
        return printable(str(value)) if is_text else value

    def asset(name: str) -> Markup:
        return Markup((files(__package__) / "templates" / name).read_text(encoding="utf-8"))

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=plain,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["address"] = address
    return environment.get_template(template).render(
        values, asset=asset, library=Markup(_plotly()), version=__version__
    )


def _plotly() -> str:
    try:
        from plotly.offline import get_plotlyjs
    except ImportError:
        remedy = "Install the extra, pytest-npucov[html], or the package: pip install plotly"
        raise NpucovError("HTML output", "needs Plotly, which is not installed", remedy) from None
    return str(get_plotlyjs())
