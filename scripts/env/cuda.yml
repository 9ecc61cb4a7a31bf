# Everything that builds and runs cxrsev on an NVIDIA GPU (driver 580 or later).
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10=cuda130*
  - cuda-version=13.0
  - cuda-cudart-dev_linux-64
  - cuda-crt-dev_linux-64
  - cuda-nvrtc-dev
  - libopencv=4.13=headless*
  - llama.cpp=7700=cuda130*
  - openmpi=5
  - dcmtk=3.7
  - libjpeg-turbo=3
  - openjpeg=2.5
  - cli11=2
  - nlohmann_json=3
  - spdlog=1.17
  - xxhash=0.8
  - libcurl=8
  - openssl=3
  - zlib=1
  - libxml2-devel=2
  - gtest=1.17
  - gmock=1.17
  - cxx-compiler=1.11
  - cmake=4
  - ninja=1
  - ccache=4
