# CTest includes this file after test discovery, to label each test by its name.
#   unit, cli  Every test has one: `cli` tests run the executable.
#   network    The suite or instantiation contains `Network`: the test downloads from the model hub.
#   slow       The suite or instantiation starts with `Slow`.
cmake_policy(VERSION 3.25)

# These train tiny models for many steps, where a second thread mostly waits for the core that another test uses.
set(single_threaded_tests Pipeline.Demo Docs. ExtentModel. Explain. ArchitectureStudy. Severity.)
# The longest tests start first, even before CTest has timed them.
set(longest_tests Pipeline.Demo Mpi. SlowMpi. Docs.)

get_cmake_property(test_lists VARIABLES)
list(FILTER test_lists INCLUDE REGEX "^test_[a-z]+_TESTS$")
foreach(test_list IN LISTS test_lists)
  foreach(test IN LISTS ${test_list})
    set(labels unit)
    if(test MATCHES "^cli[.]")
      set(labels cli)
    endif()
    if(test MATCHES "^[a-z]+[.][^.]*Network")
      list(APPEND labels network)
    elseif(test MATCHES "^[a-z]+[.]Slow")
      list(APPEND labels slow)
    endif()
    set_tests_properties(${test} PROPERTIES LABELS "${labels}")
    list(APPEND all_tests ${test})
  endforeach()
endforeach()

# Sets a property of the tests whose SUITE.NAME starts with one of `prefixes`. A prefix without a test is an error.
function(set_property_by_prefix prefixes property value)
  foreach(prefix IN LISTS prefixes)
    string(REPLACE "." "[.]" pattern ${prefix})
    set(tests ${all_tests})
    list(FILTER tests INCLUDE REGEX "^[a-z]+[.]${pattern}")
    if(tests)
      set_tests_properties(${tests} PROPERTIES ${property} ${value})
    elseif(test_cli_TESTS AND test_engine_TESTS) # a partial build lacks some tests
      message(FATAL_ERROR "tests/labels.cmake: no test starts with '${prefix}'")
    endif()
  endforeach()
endfunction()

set_property_by_prefix("${single_threaded_tests}" ENVIRONMENT OMP_NUM_THREADS=1)
set_property_by_prefix("${longest_tests}" COST 1000)
