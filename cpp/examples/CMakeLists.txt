cmake_minimum_required(VERSION 3.24)
project(moons LANGUAGES CXX)

find_package(gramfit REQUIRED)
add_executable(moons moons.cpp)
target_link_libraries(moons PRIVATE gramfit::gramfit)
