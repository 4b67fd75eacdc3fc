# `hdattention book` copies book/ elsewhere, adds the executed chapters, and builds that copy.
# Paths here and in _toc.yml are relative to book/.
title: Single-head attention in high dimensions
author: The hdattention authors
copyright: "2026"
only_build_toc_files: true

execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

bibtex_bibfiles: [references.bib]

html:
  home_page_in_navbar: true
  extra_footer: An independent companion to arXiv:2509.24914. MIT licence.

launch_buttons:
  binderhub_url: ""
  colab_url: ""

sphinx:
  recursive_update: true
  config:
    # Jupyter Book's own list, less what we do not use. sphinx_thebe raises a script error on each page.
    extensions:
      - hdattention_book.extension
      - jupyter_book
      - myst_nb
      - sphinx-mathjax-offline
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx.ext.viewcode
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinx_multitoc_numbering
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
    autodoc_member_order: bysource
    autodoc_typehints: signature
    bibtex_default_style: plain
    html_context:
      default_mode: auto
    html_show_copyright: false
    html_theme_options:
      search_bar_text: Search the book
      use_fullscreen_button: false
    math_numfig: false
    maximum_signature_line_length: 80
    myst_heading_anchors: 3
    napoleon_attr_annotations: false
    napoleon_use_ivar: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_merge_streams: true
    python_use_unqualified_type_names: true
    use_jupyterbook_latex: false
