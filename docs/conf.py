"""Sphinx's settings. Build the manual with: sphinx-build -W docs OUT."""

from importlib.metadata import version as installed_version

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
napoleon_use_ivar = True
html_theme = "furo"
html_title = project
html_show_copyright = False
