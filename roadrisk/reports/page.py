"""report.html: one file, which fetches nothing."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def render(template: str, pictures: dict[str, bytes], **content: Any) -> str:
    """`template` is one of this folder's, or a path within the package."""
    folders = Path(__file__).parents[:2]
    templates = Environment(loader=FileSystemLoader(folders), autoescape=True, undefined=StrictUndefined)
    encoded = {name: base64.b64encode(png).decode() for name, png in pictures.items()}
    return templates.get_template(template).render(pictures=encoded, **content)
