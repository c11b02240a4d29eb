"""This release's version, and where its built-in configs are."""

from pathlib import Path

__version__ = "0.3.0"

_PACKAGE = Path(__file__).resolve().parent
# A wheel has conf/ inside the package, and a checkout has it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
