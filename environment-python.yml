# What builds, tests and lints the Python package. `./dev` creates it on first use.
name: tideline-python
channels:
  - conda-forge
  - nodefaults
dependencies:
  # The oldest version that the module's stable ABI serves
  - python=3.12
  - nanobind=2.12
  - numpy=2
  - pip
  - pytest=9.1
  - ruff=0.16
  - mypy=1.20
