include(GoogleTest)

add_library(cxrsev_test_support STATIC support/files.cpp)
target_include_directories(cxrsev_test_support PUBLIC .)
target_compile_definitions(cxrsev_test_support PRIVATE CXRSEV_SOURCE="${PROJECT_SOURCE_DIR}")
target_link_libraries(cxrsev_test_support PUBLIC cxrsev_formats library_gtest)

# cxrsev_tests(MODULE libraries...) builds tests/MODULE as the executable test_MODULE.
function(cxrsev_tests module)
  cxrsev_list_sources(sources ${module}/*.cpp)
  add_executable(test_${module} ${sources})
  target_link_libraries(test_${module} PRIVATE ${ARGN} cxrsev_test_support)
  if("library_torch" IN_LIST ARGN)
    cxrsev_use_torch(test_${module})
  else()
    # Optimizing GoogleTest's templates takes longer than running them. LibTorch's precompiled header requires -O2.
    target_compile_options(test_${module} PRIVATE -O0)
  endif()
  if(module STREQUAL "ops")
    # Initializing LibTorch takes longer than most of these cases, so they share one process.
    add_test(NAME ops.All COMMAND test_ops)
    set_tests_properties(ops.All PROPERTIES LABELS unit TIMEOUT 1200)
  else()
    gtest_discover_tests(test_${module} TEST_PREFIX ${module}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 120
      NO_PRETTY_VALUES PROPERTIES TIMEOUT 1200)
  endif()
endfunction()

cxrsev_tests(ops cxrsev_ops library_torch)
cxrsev_tests(models cxrsev_models library_torch)
cxrsev_tests(engine cxrsev_engine library_torch)
foreach(module ops models engine)
  target_include_directories(test_${module} PRIVATE ${PROJECT_SOURCE_DIR}/src) # for the module's private headers
endforeach()

# Without these, a CPU with AVX-512 would run neither the AVX2 copies of the elementwise kernels nor int16 as the default.
add_test(NAME ops.RestrictedToAvx2 COMMAND test_ops --gtest_filter=*/avx2_Short:*LayerNormOp*/avx2_*)
add_test(NAME engine.RestrictedToAvx2 COMMAND test_engine --gtest_filter=CpuPrecision.*)
set_tests_properties(ops.RestrictedToAvx2 engine.RestrictedToAvx2 PROPERTIES
  ENVIRONMENT ATEN_CPU_CAPABILITY=avx2 LABELS unit TIMEOUT 1200)

add_executable(step_benchmark benchmarks/step.cpp)
target_link_libraries(step_benchmark PRIVATE cxrsev_engine)
target_include_directories(step_benchmark PRIVATE .)
cxrsev_use_torch(step_benchmark)

add_executable(write_gradients EXCLUDE_FROM_ALL benchmarks/write_gradients.cpp)
target_link_libraries(write_gradients PRIVATE cxrsev_models)
cxrsev_use_torch(write_gradients)

if(NOT CXRSEV_STAGE)
  find_library(GGUF_LIBRARY ggml-base REQUIRED)
  find_program(MPIRUN mpirun REQUIRED)

  cxrsev_tests(cli cxrsev_cohort library_dcmtk ${GGUF_LIBRARY})
  cxrsev_tests(experiments cxrsev_experiments library_torch)
  cxrsev_tests(core cxrsev_core)
  cxrsev_tests(formats cxrsev_formats)
  cxrsev_tests(stats cxrsev_stats)
  cxrsev_tests(imaging cxrsev_imaging library_dcmtk library_opencv library_openjpeg library_turbojpeg)
  cxrsev_tests(hub cxrsev_hub)
  cxrsev_tests(vlm cxrsev_vlm ${GGUF_LIBRARY})
  cxrsev_tests(cohort cxrsev_cohort library_dcmtk)
  cxrsev_tests(report cxrsev_report)
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_SOURCE_DIR}/labels.cmake)

  add_executable(loopback_only support/loopback_only.cpp)
  add_library(fork_server MODULE support/fork_server.cpp)
  target_include_directories(fork_server PRIVATE .)
  target_link_libraries(fork_server PRIVATE library_dl)
  add_dependencies(test_cli cxrsev loopback_only fork_server)
  target_compile_definitions(test_cli PRIVATE CXRSEV_PROGRAM="$<TARGET_FILE:cxrsev>" CXRSEV_MPIRUN="${MPIRUN}"
    CXRSEV_ISOLATED="$<TARGET_FILE:loopback_only>" CXRSEV_FORK_SERVER="$<TARGET_FILE:fork_server>"
    CXRSEV_CMAKE="${CMAKE_COMMAND}" CXRSEV_BUILD="${PROJECT_BINARY_DIR}")

  # The presets that use clang: scripts/fuzz builds these, and scripts/lint reads how.
  if(CXRSEV_FUZZ)
    add_library(fuzz_harness OBJECT fuzz/harness.cpp)
    target_include_directories(fuzz_harness PUBLIC .)
    target_link_libraries(fuzz_harness PUBLIC cxrsev_formats)
    target_link_options(fuzz_harness INTERFACE -fsanitize=fuzzer)

    add_executable(fuzz_readers fuzz/readers.cpp)
    target_link_libraries(fuzz_readers PRIVATE fuzz_harness cxrsev_models library_torch)

    # These readers do not need LibTorch, so they build much faster.
    file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/cohort/*.cpp)
    add_executable(fuzz_cohort ${fuzz_sources})
    target_link_libraries(fuzz_cohort PRIVATE fuzz_harness cxrsev_cohort
      library_dcmtk library_opencv library_openjpeg library_turbojpeg)
  endif()
endif()
