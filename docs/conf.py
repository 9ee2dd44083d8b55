"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``."""

import egd

project = "egd"
release = egd.__version__
html_theme = "furo"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["style.css"]
exclude_patterns = ["_build"]
default_role = "py:obj"

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx_gallery.gen_gallery",
]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_typehints = "none"  # the docstrings give the types
autodoc_member_order = "groupwise"
autodoc_default_options = {"members": True}
numpydoc_show_class_members = False


def _quickly(*_: object) -> list[str]:
    return ["--quick"]


sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "reset_argv": _quickly,
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
}
suppress_warnings = ["config.cache"]  # the settings above hold a function, which is not pickled
