# NVRTC and the CUDA and NCCL headers of cuda12.yml, for scripts/compile-cuda.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cuda-version=12.9
  - cuda-cudart-dev_linux-64
  - cuda-crt-dev_linux-64
  - cuda-nvrtc-dev
  - nccl<2.33
