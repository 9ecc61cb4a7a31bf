# The linters that scripts/lint runs.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-tools=22
  - clang=22
  - cuda-version=13.0 # headers only, for the few files that include them
  - nccl=2
  - cuda-cudart-dev_linux-64
  - cuda-crt-dev_linux-64
  - cuda-nvrtc-dev
  - shellcheck=0.11
  - ruff=0
  - mypy=1
