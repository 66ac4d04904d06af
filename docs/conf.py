"""Sphinx's settings. Build the manual with: sphinx-build -W docs OUT."""

import inspect
from importlib.metadata import version as installed_version
from typing import Any

project = "composite-random-forest"
release = installed_version(project)
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath", "deflist"]
myst_heading_anchors = 3
# The adapters' docstrings are read without their frameworks, which take gigabytes.
autodoc_mock_imports = ["keras", "lightning", "torch"]
autodoc_default_options = {"members": True}
autodoc_inherit_docstrings = False
autodoc_typehints = "none"
default_role = "code"
napoleon_google_docstring = False
# Together these keep the last underscore of a name such as classes_, and allow several on a line.
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True
html_theme = "furo"
html_title = project
html_show_copyright = False


def _own_signature(app: Any, what: str, name: str, obj: Any, *rest: Any) -> tuple[str, None] | None:
    """A mocked base class would hide its subclass's arguments behind (*args, **kwargs)."""
    if what != "class" or "__init__" not in vars(obj):
        return None
    arguments = list(inspect.signature(obj.__init__).parameters.values())[1:]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in arguments])), None


def setup(app: Any) -> None:
    app.connect("autodoc-process-signature", _own_signature)
