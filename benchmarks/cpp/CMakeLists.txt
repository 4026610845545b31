# Eigen gets every advantage of this processor; the library is built as it always is.
add_executable(gramfit_versus_eigen versus_eigen.cpp)
target_compile_options(gramfit_versus_eigen PRIVATE -O3 -march=native)
target_link_libraries(gramfit_versus_eigen PRIVATE gramfit::gramfit Eigen3::Eigen)

add_executable(gramfit_one_row one_row.cpp)
target_compile_options(gramfit_one_row PRIVATE -O3 -march=native)
target_link_libraries(gramfit_one_row PRIVATE gramfit::gramfit)
