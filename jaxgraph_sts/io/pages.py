"""Fills the HTML pages in `assets/pages`, each as one file that loads nothing from elsewhere."""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template
from typing import Any

_PAGES = Path(__file__).parents[1] / "assets" / "pages"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; connect-src 'self'"
_BETWEEN_MODULES = re.compile(r"^import [^;]*;\n|^export ", re.MULTILINE)


def filled_page(name: str, data: Any, modules: Sequence[str] = ()) -> str:
    """The page of that name, with the shared style, `data` as JSON, and its script after the `modules` it imports."""
    files = f"{name}.html", "style.css", *(f"{module}.js" for module in (*modules, name))
    page, style, *scripts = ((_PAGES / file).read_text(encoding="utf-8") for file in files)
    script = _BETWEEN_MODULES.sub("", "\n".join(scripts))  # A page that is opened as a file can import nothing.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With no "<" in it, no text can end its element.
    embedded = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    return Template(page).substitute(
        policy=f"{_POLICY}; script-src 'sha256-{digest}'", style=style, script=script, data=embedded
    )
