# Defines library_torch, from conda-forge or from a pip-installed PyTorch. find_package(Torch) is not used because it
# requires the full CUDA toolkit, although cxrsev compiles its kernels at run time, with NVRTC.
find_path(TORCH_INCLUDE_DIR ATen/ATen.h REQUIRED)
find_library(TORCH_CPU_LIBRARY torch_cpu REQUIRED)
cmake_path(GET TORCH_CPU_LIBRARY PARENT_PATH torch_lib_dir)

add_library(library_torch INTERFACE)
target_include_directories(library_torch SYSTEM INTERFACE
  ${TORCH_INCLUDE_DIR} ${TORCH_INCLUDE_DIR}/torch/csrc/api/include)
target_link_libraries(library_torch INTERFACE ${TORCH_CPU_LIBRARY} ${torch_lib_dir}/libc10.so)
if(EXISTS ${torch_lib_dir}/libtorch_cuda.so)
  set(torch_has_cuda TRUE)
  # libtorch_cuda registers its kernels in static initializers, so it must be linked even if no symbol is referenced.
  target_link_libraries(library_torch INTERFACE ${torch_lib_dir}/libc10_cuda.so
    "-Wl,--push-state,--no-as-needed,${torch_lib_dir}/libtorch_cuda.so,--pop-state")
  # LibTorch's CUDA graph header includes the CUDA runtime headers. A pip-installed PyTorch ships them with Triton.
  find_path(CUDA_INCLUDE_DIR crt/host_defines.h REQUIRED
    HINTS ${TORCH_INCLUDE_DIR}/../targets/x86_64-linux/include ${TORCH_INCLUDE_DIR}/../../triton/backends/nvidia/include
    PATHS /usr/local/cuda/include)
  target_include_directories(library_torch SYSTEM INTERFACE ${CUDA_INCLUDE_DIR})
  # Link the same libcudart as LibTorch. A pip-installed PyTorch provides it only under its versioned soname.
  file(STRINGS ${torch_lib_dir}/libc10_cuda.so cudart_name REGEX "^libcudart[.]so[.][0-9]+$" LIMIT_COUNT 1)
  string(REGEX MATCH "[0-9]+$" cuda_major_version "${cudart_name}")
  find_library(CUDART_LIBRARY ${cudart_name} REQUIRED HINTS ${torch_lib_dir}
    ${torch_lib_dir}/../../nvidia/cu${cuda_major_version}/lib ${torch_lib_dir}/../../nvidia/cuda_runtime/lib
    PATHS /usr/local/cuda/lib64)
  set(nvrtc_prefixes ${torch_lib_dir}/../targets/x86_64-linux ${torch_lib_dir}/../../nvidia/cu${cuda_major_version}
    ${torch_lib_dir}/../../nvidia/cuda_nvrtc)
  find_library(NVRTC_LIBRARY libnvrtc.so.${cuda_major_version} REQUIRED HINTS ${torch_lib_dir} ${nvrtc_prefixes}
    PATHS /usr/local/cuda PATH_SUFFIXES lib lib64)
  find_path(NVRTC_INCLUDE_DIR nvrtc.h REQUIRED HINTS ${nvrtc_prefixes} PATHS /usr/local/cuda PATH_SUFFIXES include)
  target_include_directories(library_torch SYSTEM INTERFACE ${NVRTC_INCLUDE_DIR})
  target_link_libraries(library_torch INTERFACE ${CUDART_LIBRARY} ${NVRTC_LIBRARY})
endif()

target_compile_definitions(library_torch INTERFACE CXRSEV_HAS_CUDA=$<BOOL:${torch_has_cuda}>)

# at::parallel_for is inline OpenMP, and the CPU operators' loops are vectorized through OpenMP too.
target_compile_options(library_torch INTERFACE -fopenmp -fno-trapping-math -fno-math-errno)
target_link_options(library_torch INTERFACE -fopenmp)
