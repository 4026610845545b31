find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(_core NO_EXTRAS module.cpp convert.cpp bases.cpp estimators.cpp fits.cpp moments.cpp)
gramfit_configure(_core)
target_link_libraries(_core PRIVATE gramfit::gramfit)
target_compile_definitions(_core PRIVATE GRAMFIT_VERSION="${PROJECT_VERSION}")
install(TARGETS _core DESTINATION gramfit)
