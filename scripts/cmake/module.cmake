# Defines the CMake target of a module.

function(cxrsev_library name)
  add_library(library_${name} INTERFACE)
  target_link_libraries(library_${name} INTERFACE ${ARGN})
endfunction()

# All code that needs LibTorch shares one precompiled header.
function(cxrsev_use_torch target)
  target_link_libraries(${target} PRIVATE library_torch)
  if(target STREQUAL "cxrsev_ops")
    target_precompile_headers(${target} PRIVATE <ATen/ATen.h> <torch/nn/module.h>
      <torch/csrc/autograd/custom_function.h> <nlohmann/json.hpp>)
  elseif(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(${target} REUSE_FROM cxrsev_ops)
  endif()
endfunction()

# cxrsev_list_sources(OUTPUT_VARIABLE globs...) searches recursively. It keeps a cuda/ directory only if LibTorch has
# CUDA, and a no_cuda/ directory only if it does not.
function(cxrsev_list_sources output_variable)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${ARGN})
  if(torch_has_cuda)
    list(FILTER files EXCLUDE REGEX "/no_cuda/")
  else()
    list(FILTER files EXCLUDE REGEX "/cuda/")
  endif()
  set(${output_variable} ${files} PARENT_SCOPE)
endfunction()

# cxrsev_module(NAME USES modules... LIBRARIES libraries...)
function(cxrsev_module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "USES;LIBRARIES")
  if(CXRSEV_STAGE AND NOT "torch" IN_LIST module_LIBRARIES)
    cxrsev_import_staged_module(${name} ${module_USES})
    return()
  endif()
  cxrsev_list_sources(files src/${name}/*pp include/cxrsev/${name}/*.hpp)
  list(FILTER files EXCLUDE REGEX "/plugin/")

  set(stamp ${PROJECT_BINARY_DIR}/${name}.layers)
  set(check ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/check_layers.cmake)
  add_custom_command(OUTPUT ${stamp}
    COMMAND ${CMAKE_COMMAND} -DMODULE=${name} "-DALLOWED=${module_USES};${module_LIBRARIES}" "-DFILES=${files}" -P ${check}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    DEPENDS ${files} ${check} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMENT "Checking the includes of ${name}" VERBATIM)

  add_library(cxrsev_${name} STATIC ${files} ${stamp})
  target_include_directories(cxrsev_${name} PUBLIC include PRIVATE src)
  if("torch" IN_LIST module_LIBRARIES)
    cxrsev_use_torch(cxrsev_${name})
  endif()
  list(TRANSFORM module_USES PREPEND cxrsev_)
  list(TRANSFORM module_LIBRARIES PREPEND library_)
  target_link_libraries(cxrsev_${name} PUBLIC library_common ${module_USES} PRIVATE ${module_LIBRARIES})
endfunction()

# Makes a text file available to a target as a string literal: #include "NAME".
function(cxrsev_embed target file name)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  file(CONFIGURE OUTPUT embedded/${name} CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()

# Makes the files of a directory available to a target as a list of {file name, contents} pairs: #include "NAME".
function(cxrsev_embed_directory target directory name)
  file(GLOB files CONFIGURE_DEPENDS ${directory}/*)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(pairs)
  foreach(file IN LISTS files)
    file(READ ${file} text)
    cmake_path(GET file FILENAME file_name)
    string(APPEND pairs "{\"${file_name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded/${name} CONTENT "@pairs@" @ONLY)
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/embedded)
endfunction()
