# Everything that builds and runs cxrsev on a CPU.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - libtorch=2.10=cpu_mkl*
  - libopencv=4.13=headless*
  - llama.cpp=7700=cpu_mkl*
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
