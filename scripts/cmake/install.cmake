# Defines the install rules. The executable locates its data relative to its own path, so the destinations are fixed.

# The build tree uses the install RPATH too. Otherwise CMake pads the build RPATH with empty entries, which the dynamic
# loader interprets as the working directory.
set_target_properties(cxrsev cluster_module PROPERTIES
  INSTALL_RPATH "$ORIGIN;$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS cxrsev cluster_module RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(DIRECTORY configs scripts/examples DESTINATION share/cxrsev USE_SOURCE_PERMISSIONS PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs DESTINATION share/doc/cxrsev)
install(FILES README.md LICENSE DESTINATION share/doc/cxrsev)

set(completion_directory ${PROJECT_BINARY_DIR}/completions)
install(CODE "
  file(MAKE_DIRECTORY [[${completion_directory}]])
  foreach(shell bash fish)
    execute_process(COMMAND [[$<TARGET_FILE:cxrsev>]] --completion \${shell}
      OUTPUT_FILE \"${completion_directory}/cxrsev.\${shell}\" COMMAND_ERROR_IS_FATAL ANY)
  endforeach()")
install(FILES ${completion_directory}/cxrsev.bash DESTINATION share/bash-completion/completions RENAME cxrsev)
install(FILES ${completion_directory}/cxrsev.fish DESTINATION share/fish/vendor_completions.d)
