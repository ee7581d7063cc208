"""report.html: one file, with no script and no link to anything outside it."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def render(template: str, pictures: dict[str, bytes], **content: Any) -> str:
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    encoded = {name: base64.b64encode(png).decode() for name, png in pictures.items()}
    return templates.get_template(template).render(pictures=encoded, **content)
