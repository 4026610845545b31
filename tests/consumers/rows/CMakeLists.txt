cmake_minimum_required(VERSION 3.24)
project(rows LANGUAGES CXX)

find_package(gramfit REQUIRED)
add_executable(predict_rows predict_rows.cpp)
target_link_libraries(predict_rows PRIVATE gramfit::gramfit)
