cmake_minimum_required(VERSION 3.25)
project(cxrsev VERSION 0.2.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)

# A unity build parses and instantiates the standard, JSON and LibTorch headers once for several sources, which is about
# three times as fast. File-local names must therefore be unique within a module.
option(CMAKE_UNITY_BUILD "Compile several sources of a module as one" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)

set(CXRSEV_STAGE "" CACHE PATH "The prefix that scripts/gpu-check staged: compile only the modules that include LibTorch")

option(BUILD_TESTING "Build the tests" ON)

include(scripts/cmake/libtorch.cmake)
include(scripts/cmake/module.cmake)
if(CXRSEV_STAGE)
  include(scripts/cmake/staged_libraries.cmake)
else()
  include(scripts/cmake/libraries.cmake)
endif()

# Each module may include only what its line lists; the build checks that.
cxrsev_module(core LIBRARIES spdlog xxhash)
set_source_files_properties(src/core/version.cpp PROPERTIES COMPILE_DEFINITIONS CXRSEV_VERSION="${PROJECT_VERSION}")
cxrsev_module(formats USES core)
cxrsev_module(stats USES core formats)
cxrsev_module(imaging USES core formats LIBRARIES dcmtk opencv openjpeg turbojpeg)
cxrsev_module(hub USES core LIBRARIES curl openssl)
cxrsev_module(vlm USES core formats LIBRARIES llama)
cxrsev_module(cohort USES core formats stats imaging)
cxrsev_module(ops USES core formats LIBRARIES torch)
cxrsev_embed_directory(cxrsev_ops src/ops/gpu/kernels kernel_sources.inc)
cxrsev_module(models USES core formats ops LIBRARIES torch)
cxrsev_module(engine USES core formats stats ops models LIBRARIES torch)
cxrsev_module(distributed USES core formats engine LIBRARIES dl)
cxrsev_module(pipeline USES core formats stats imaging cohort models engine)
cxrsev_module(report USES core formats stats imaging cohort engine pipeline)
cxrsev_module(experiments USES core formats stats hub cohort models engine distributed pipeline)
cxrsev_module(commands USES core formats stats imaging hub vlm cohort models engine distributed pipeline report experiments)
cxrsev_module(cli USES core formats commands LIBRARIES cli11)

add_executable(cxrsev src/main.cpp)
# Each command registers itself in a static initializer, which nothing else references.
target_link_libraries(cxrsev PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,cxrsev_cli>)

if(NOT CXRSEV_STAGE)
  cxrsev_embed(cxrsev_experiments configs/rsna/small/study.json demo_study.inc)
  cxrsev_embed(cxrsev_experiments configs/demo/sweep.json demo_sweep.inc)
  cxrsev_embed(cxrsev_report src/report/render/page.css page_style.inc)

  # Linking MPI would slow every start, so the program loads this plugin only under a launcher.
  cxrsev_list_sources(plugin_sources src/distributed/plugin/*pp)
  add_library(cluster_module MODULE ${plugin_sources})
  set_target_properties(cluster_module PROPERTIES OUTPUT_NAME cxrsev_cluster)
  target_include_directories(cluster_module PRIVATE include src)
  target_link_libraries(cluster_module PRIVATE library_common library_torch library_mpi)

  add_dependencies(cxrsev cluster_module)
  include(scripts/cmake/install.cmake)
endif()

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
