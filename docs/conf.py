"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``."""

project = "gllvm_py"
extensions = ["sphinx.ext.autodoc", "numpydoc", "matplotlib.sphinxext.plot_directive"]
exclude_patterns = ["_build"]
default_role = "py:obj"

html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["manual.css"]
html_css_files = ["manual.css"]
smartquotes = False  # so that "poisson" can be copied from a docstring into code

autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "inherited-members": True,
    "exclude-members": "from_saved, add_facts, add_table, add_note",
}
numpydoc_show_class_members = False

plot_formats = [("png", 100)]
plot_html_show_formats = False
plot_html_show_source_link = False
plot_rcparams = {"savefig.bbox": "tight"}
plot_apply_rcparams = True
