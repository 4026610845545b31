# Eigen gets every advantage of this processor; the library is built as it always is.
add_executable(gramfit_versus_eigen versus_eigen.cpp)
target_compile_options(gramfit_versus_eigen PRIVATE -O3 -march=native)
target_link_libraries(gramfit_versus_eigen PRIVATE gramfit::gramfit Eigen3::Eigen)
