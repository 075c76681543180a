"""Fills the HTML pages in `assets/pages`, each as one file that loads nothing from elsewhere."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template
from typing import Any

_PAGES = Path(__file__).parents[1] / "assets" / "pages"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'"


def filled_page(name: str, data: Any) -> str:
    """The page of that name, with its script, the shared style, and `data` as JSON for the script to read."""
    page, script, style = (
        (_PAGES / file).read_text(encoding="utf-8") for file in (f"{name}.html", f"{name}.js", "style.css")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With no "<" in it, no text can end its element.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Template(page).substitute(
        policy=f"{_POLICY}; script-src 'sha256-{digest}'", style=style, script=script, data=embedded
    )
