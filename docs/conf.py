"""Settings of the manual. CONTRIBUTING.md has the command that builds it."""

project = "fourier-select"
copyright = "the fourier-select developers"
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "examples"]
html_theme = "furo"
html_title = project
myst_heading_anchors = 3
autodoc_typehints = "none"
# scikit-learn's own methods link to its manual, and are documented there.
autodoc_default_options = {
    "members": True,
    "special-members": "__call__",
    "inherited-members": "BaseEstimator,TransformerMixin,RegressorMixin",
    "exclude-members": "get_metadata_routing,set_output,set_fit_request,set_score_request",
}
templates_path = ["_templates"]
napoleon_use_ivar = True
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": "quickstart",
    "download_all_examples": False,
    "write_computation_times": False,
    "within_subsection_order": "FileNameSortKey",
    "abort_on_example_error": True,
}
