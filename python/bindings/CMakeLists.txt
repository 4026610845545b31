find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS *.cpp)
pybind11_add_module(_core NO_EXTRAS ${binding_sources})
gramfit_configure(_core)
gramfit_compile_as_one(_core)
# They only convert arguments, so more optimisation would cost time and size, and gain nothing.
target_compile_options(_core PRIVATE $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${MSVC}>>>:-Os>)
target_link_libraries(_core PRIVATE gramfit::gramfit)
target_compile_definitions(_core PRIVATE GRAMFIT_VERSION="${PROJECT_VERSION}"
                                         GRAMFIT_LIBRARY="$<TARGET_FILE_NAME:gramfit>")
install(TARGETS _core DESTINATION gramfit)
