file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS src/kernels/*.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "/dispatch.cpp$")
list(REMOVE_ITEM sources ${kernel_sources})

add_library(gramfit ${sources})
add_library(gramfit::gramfit ALIAS gramfit)
gramfit_configure(gramfit)
target_compile_features(gramfit PUBLIC cxx_std_20)
target_compile_options(gramfit PRIVATE $<$<NOT:$<CONFIG:Debug>>:${gramfit_library_flags}>)
target_include_directories(gramfit PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_source_files_properties(
  src/runtime/config.cpp
  PROPERTIES COMPILE_DEFINITIONS
    "GRAMFIT_VERSION=\"${PROJECT_VERSION}\";GRAMFIT_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
target_link_libraries(gramfit PRIVATE $<BUILD_INTERFACE:gramfit_private> Threads::Threads)

# MessagePack's library has only headers. The suffix finds those of the msgpack-cxx wheel.
find_path(GRAMFIT_MSGPACK_HEADERS msgpack.hpp REQUIRED PATH_SUFFIXES msgpack_cxx/include)
target_include_directories(gramfit SYSTEM PRIVATE ${GRAMFIT_MSGPACK_HEADERS})
target_compile_definitions(gramfit PRIVATE MSGPACK_NO_BOOST)

# Most of the compile time goes into Eigen's templates, which files compiled together share.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(gramfit PROPERTIES UNITY_BUILD ON)
endif()
set_target_properties(gramfit PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  set(group solving)
  if(source MATCHES "/(active_set|batched|dual|mixed|tuning|results|inference|estimators|glm|datasets)/[^/]*$")
    set(group estimating)
  elseif(source MATCHES "/io/[^/]*$")
    set(group storing)
  elseif(source MATCHES "/one_row/[^/]*$")
    set(group one_row) # Python does not use it, and so need not link it.
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_source_files_properties(src/runtime/platform_windows.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(BUILD_SHARED_LIBS)
  target_compile_definitions(gramfit PUBLIC GRAMFIT_SHARED PRIVATE GRAMFIT_EXPORTING)
  set_target_properties(gramfit PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # Hidden visibility still lets the standard library's templates out.
    target_link_options(gramfit PRIVATE
                        "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cmake/exports.map")
  endif()
endif()

# The kernels, once for each instruction set. They are optimised in every build type, so that no
# inline function is left behind for the linker to share between them.
foreach(isa IN LISTS gramfit_instruction_sets)
  add_library(gramfit_${isa} OBJECT ${kernel_sources})
  gramfit_configure(gramfit_${isa})
  target_include_directories(gramfit_${isa} PRIVATE include src)
  target_compile_definitions(gramfit_${isa} PRIVATE GRAMFIT_ISA=${isa} GRAMFIT_ISA_NAME="${isa}")
  target_compile_options(gramfit_${isa} PRIVATE ${gramfit_kernel_flags} ${gramfit_strict_flags}
                                                ${gramfit_${isa}_flags})
  set_target_properties(gramfit_${isa} PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF UNITY_BUILD OFF)
  target_sources(gramfit PRIVATE $<TARGET_OBJECTS:gramfit_${isa}>)
endforeach()

if(GRAMFIT_INSTALL)
  if(GRAMFIT_PYTHON)
    set(CMAKE_INSTALL_LIBDIR gramfit/lib)
    set(CMAKE_INSTALL_INCLUDEDIR gramfit/include)
  endif()
  include(GNUInstallDirs)
  include(CMakePackageConfigHelpers)
  set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gramfit)
  write_basic_package_version_file(gramfitConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
  install(TARGETS gramfit EXPORT gramfitTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  if(GRAMFIT_PYTHON AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
    # Installing strips the extension, but would leave a static library its local names.
    install(CODE "execute_process(COMMAND \"${CMAKE_STRIP}\" --strip-unneeded
      \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_LIBDIR}/$<TARGET_FILE_NAME:gramfit>\")")
  endif()
  install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT gramfitTargets NAMESPACE gramfit:: DESTINATION ${config_dir})
  install(FILES cmake/gramfitConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/gramfitConfigVersion.cmake
          DESTINATION ${config_dir})
endif()
