# A parent that takes gramfit from source, built with other flags and perhaps another Eigen.
cmake_minimum_required(VERSION 3.24)
project(parent LANGUAGES CXX)
enable_testing()

set(flags_before "${CMAKE_CXX_FLAGS}|${CMAKE_BUILD_TYPE}|${CMAKE_CXX_STANDARD}")
include(FetchContent)
FetchContent_Declare(gramfit SOURCE_DIR ${GRAMFIT_SOURCE})
FetchContent_MakeAvailable(gramfit)
get_target_property(inherited gramfit::gramfit INTERFACE_COMPILE_OPTIONS)
if(inherited OR NOT flags_before STREQUAL "${CMAKE_CXX_FLAGS}|${CMAKE_BUILD_TYPE}|${CMAKE_CXX_STANDARD}")
  message(FATAL_ERROR "gramfit changed its parent's flags")
endif()

add_executable(native native.cpp)
target_compile_options(native PRIVATE -O2 -march=native)
target_include_directories(native SYSTEM PRIVATE ${OTHER_EIGEN})
target_link_libraries(native PRIVATE gramfit::gramfit)
add_test(NAME native COMMAND native)
