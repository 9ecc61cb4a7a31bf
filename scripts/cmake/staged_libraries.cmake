# Imports the libraries and prebuilt modules from CXRSEV_STAGE, the prefix that `scripts/gpu-check --stage` created.
find_package(Threads REQUIRED)

file(GLOB shared_libraries ${CXRSEV_STAGE}/lib/*.so*)
file(GLOB gtest_libraries ${CXRSEV_STAGE}/lib/libgtest*.so* ${CXRSEV_STAGE}/lib/libgmock*.so*)
list(REMOVE_ITEM shared_libraries ${gtest_libraries})
cxrsev_library(common ${shared_libraries} Threads::Threads ${CMAKE_DL_LIBS})
cxrsev_library(gtest ${gtest_libraries})

# The staged headers must precede PyTorch's, which include a different version of fmt.
include_directories(BEFORE SYSTEM ${CXRSEV_STAGE}/include)
add_link_options(LINKER:--as-needed,--disable-new-dtags,--allow-shlib-undefined)
# The program finds the staged DICOM dictionary relative to itself.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CXRSEV_STAGE}/bin)

# cxrsev_import_staged_module(NAME dependency_modules...)
function(cxrsev_import_staged_module name)
  list(TRANSFORM ARGN PREPEND cxrsev_ OUTPUT_VARIABLE dependencies)
  add_library(cxrsev_${name} STATIC IMPORTED)
  set_target_properties(cxrsev_${name} PROPERTIES IMPORTED_LOCATION ${CXRSEV_STAGE}/lib/libcxrsev_${name}.a SYSTEM OFF)
  target_include_directories(cxrsev_${name} INTERFACE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(cxrsev_${name} INTERFACE ${dependencies} library_common)
endfunction()
