# From the root of a checkout: conda env create -f environment.yml
name: hdattention
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu>=2.6,<3
  - numpy>=2.0
  - scipy>=1.15
  - pandas>=2.2
  - matplotlib-base>=3.10
  - jupyterlab
  - nodejs  # for npm, which fetches the Python that runs in the pages
  - pip
  - pip:
      - --editable .[book,cluster]
