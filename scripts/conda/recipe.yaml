# This is a rattler-build recipe. variants.yaml defines one package for each device; docs/setup.md has the commands.
context:
  build_variant: ${{ "cuda130" if device == "cuda" else "cuda129" if device == "cuda12" else "cpu_mkl" }}

package:
  name: cxrsev
  version: 0.2.0

source:
  path: ../..

build:
  string: ${{ device }}_h${{ hash }}_0
  variant:
    use_keys: [device]
    # The solver prefers the newest CUDA version that the driver supports. It ignores the compute capability.
    down_prioritize_variant: ${{ 0 if device == "cuda" else 1 if device == "cuda12" else 2 }}
  script:
    - >-
      cmake -S . -B build/conda -G Ninja ${CMAKE_ARGS} -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Release
      -DCMAKE_PREFIX_PATH="$PREFIX" -DCMAKE_INSTALL_PREFIX="$PREFIX"
      -DCMAKE_CXX_FLAGS_RELEASE="-O2 -fvect-cost-model=cheap -DNDEBUG"
    - cmake --build build/conda --parallel "$CPU_COUNT"
    - cmake --install build/conda

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake 4.*
    - ninja
  host:
    - libtorch 2.10.* ${{ build_variant }}*
    - libopencv 4.13.* headless*
    - llama.cpp 7700.* ${{ build_variant }}*
    - openmpi 5.*
    - dcmtk 3.7.*
    - libjpeg-turbo 3.*
    - openjpeg 2.5.*
    - cli11 2.*
    - nlohmann_json 3.*
    - fmt
    - spdlog 1.17.*
    - xxhash 0.8.*
    - libcurl 8.*
    - openssl 3.*
    - zlib 1.*
    - libxml2-devel 2.*
    - if: device != "cpu"
      then:
        - cuda-version ${{ "13.0" if device == "cuda" else "12.9" }}.*
        - cuda-cudart-dev_linux-64
        - cuda-crt-dev_linux-64
        - cuda-nvrtc-dev
        - nccl
    - if: device == "cuda12" # as in scripts/env/cuda12.yml
      then:
        - libcudnn 9.10.*
        - nccl <2.33
  run:
    - libtorch 2.10.* ${{ build_variant }}*
    - libopencv 4.13.* headless*
    - llama.cpp 7700.* ${{ build_variant }}*
    - dcmtk 3.7.*
    - openmpi 5.*
    - if: device == "cuda12" # as in scripts/env/cuda12.yml
      then:
        - libcudnn 9.10.*
        - nccl <2.33

tests:
  - script:
      - cxrsev --version
      - cxrsev nas configs/rsna/paper/sweep-tier1.json --dry-run

about:
  license: Apache-2.0
  license_file: LICENSE
  summary: Train and evaluate severity models on chest radiographs. A research tool, not a medical device.
