cmake_minimum_required(VERSION 3.24...4.1)
project(gramfit_tests LANGUAGES CXX)

# On its own, this folder tests the static library in a wheel, which saves compiling it again.
if(PROJECT_IS_TOP_LEVEL)
  enable_testing()
  find_package(gramfit REQUIRED)
  include(../../cpp/cmake/targets.cmake)
endif()

# Boost.Test needs only its headers, which the system or the cmeel-boost wheel provides.
find_path(GRAMFIT_BOOST_HEADERS boost/test/included/unit_test.hpp REQUIRED)

# The framework's own code is compiled once, and without optimisation, which would triple the time.
add_library(gramfit_test_main OBJECT main.cpp)
target_include_directories(gramfit_test_main SYSTEM PUBLIC ${GRAMFIT_BOOST_HEADERS})
target_compile_features(gramfit_test_main PRIVATE cxx_std_20)
target_compile_options(gramfit_test_main PRIVATE $<IF:$<BOOL:${MSVC}>,/Od,-O0>)
set_target_properties(gramfit_test_main PROPERTIES CXX_SCAN_FOR_MODULES OFF)

function(gramfit_test name)
  add_executable(${name} ${ARGN})
  gramfit_configure(${name})
  target_link_libraries(${name} PRIVATE gramfit_test_main)
  target_compile_definitions(${name} PRIVATE GRAMFIT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/../fixtures")
endfunction()

# They compile as one unit, in which the first must declare Eigen's views before the others begin.
gramfit_test(gramfit_tests test_interface.cpp test_additive.cpp test_estimators.cpp test_glm.cpp
             test_inference.cpp test_lasso.cpp test_many.cpp test_saved.cpp test_scans.cpp
             test_tables.cpp)
target_link_libraries(gramfit_tests PRIVATE gramfit::gramfit Eigen3::Eigen)

file(GLOB part_tests CONFIGURE_DEPENDS parts/*.cpp)
gramfit_test(gramfit_part_tests ${part_tests})
target_link_libraries(gramfit_part_tests PRIVATE gramfit_private)
target_include_directories(gramfit_part_tests PRIVATE . ../../cpp/include)
target_compile_options(gramfit_part_tests PRIVATE $<$<CONFIG:Release>:-O1>)
gramfit_compile_as_one(gramfit_tests gramfit_part_tests)

if(BUILD_SHARED_LIBS)
  # A shared library hides its inner parts, so their tests link its object files.
  target_sources(gramfit_part_tests PRIVATE $<TARGET_OBJECTS:gramfit>)
  foreach(isa IN LISTS gramfit_instruction_sets)
    target_sources(gramfit_part_tests PRIVATE $<TARGET_OBJECTS:gramfit_${isa}>)
  endforeach()
else()
  target_link_libraries(gramfit_part_tests PRIVATE gramfit::gramfit)
endif()

foreach(isa IN LISTS gramfit_instruction_sets)
  add_test(NAME library_${isa} COMMAND gramfit_tests)
  add_test(NAME parts_${isa} COMMAND gramfit_part_tests)
  set_tests_properties(library_${isa} parts_${isa} PROPERTIES ENVIRONMENT GRAMFIT_ISA=${isa})
endforeach()

# This one replaces malloc and pthread_create, as the sanitizers do too.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CXX_FLAGS MATCHES "sanitize")
  gramfit_test(gramfit_resource_tests test_resources.cpp)
  target_link_libraries(gramfit_resource_tests PRIVATE gramfit::gramfit ${CMAKE_DL_LIBS})
  add_test(NAME resources COMMAND gramfit_resource_tests)
endif()
