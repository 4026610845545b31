# The system's doctest if there is one, and otherwise a download.
include(FetchContent)
FetchContent_Declare(
  doctest
  URL https://github.com/doctest/doctest/archive/refs/tags/v2.4.12.tar.gz
  FIND_PACKAGE_ARGS)
set(DOCTEST_NO_INSTALL ON)
FetchContent_MakeAvailable(doctest)

function(gramfit_test name)
  add_executable(${name} ${ARGN})
  gramfit_configure(${name})
  target_link_libraries(${name} PRIVATE gramfit::gramfit doctest::doctest Eigen3::Eigen ${CMAKE_DL_LIBS})
endfunction()

gramfit_test(gramfit_tests main.cpp test_estimators.cpp test_interface.cpp)
foreach(isa baseline avx2 avx512)
  if(TARGET gramfit_${isa})
    add_test(NAME library_${isa} COMMAND gramfit_tests)
    set_tests_properties(library_${isa} PROPERTIES ENVIRONMENT GRAMFIT_ISA=${isa})
  endif()
endforeach()

# This one replaces malloc and pthread_create, as the sanitizers do too.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize")
  gramfit_test(gramfit_resource_tests main.cpp test_resources.cpp)
  add_test(NAME resources COMMAND gramfit_resource_tests)
endif()
