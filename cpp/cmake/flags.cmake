# Every flag that depends on the compiler or the system.
#
#   gramfit_common_flags     for all of the project's code
#   gramfit_werror_flag      makes warnings errors
#   gramfit_strict_flags     round each operation as written, whatever flags a parent project sets
#   gramfit_library_flags    optimise the library, and gramfit_kernel_flags its inner loops
#   gramfit_<isa>_flags      for each of gramfit_instruction_sets

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "gramfit's kernels use vector types that cl.exe lacks. Install Visual Studio's "
                      "'C++ Clang tools for Windows', and configure with -T ClangCL.")
endif()

set(gramfit_strict_flags -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math)
set(gramfit_baseline_flags -mno-avx)
set(gramfit_avx2_flags -mno-avx512f -mavx2 -mfma)
set(gramfit_avx512_flags -mavx512f -mavx512dq -mavx512vl -mfma)

if(MSVC)
  # clang-cl takes the flags of cl.exe, and clang's own after /clang:. The sources are in UTF-8, and
  # Eigen's templates make more sections than a plain object file holds.
  set(gramfit_common_flags /W4 /utf-8 /bigobj /permissive- /D_CRT_SECURE_NO_WARNINGS)
  set(gramfit_werror_flag /WX)
  set(gramfit_library_flags /O2)
  set(gramfit_kernel_flags /O2 /clang:-O3)
  # /arch:AVX512 would also allow AVX512BW and AVX512CD, for which the processor is not checked.
  foreach(flags IN ITEMS strict baseline avx2 avx512)
    list(TRANSFORM gramfit_${flags}_flags PREPEND /clang:)
  endforeach()
  list(PREPEND gramfit_strict_flags /fp:precise)
else()
  set(gramfit_common_flags -Wall -Wextra -Wpedantic -Wshadow)
  set(gramfit_werror_flag -Werror)
  set(gramfit_library_flags -O2)
  set(gramfit_kernel_flags -O3)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_EXPORT_COMPILE_COMMANDS)
  # A wheel holds the library twice, and must stay under 5 MB. Outside the kernels, copying, moving
  # and aligning blocks and scheduling instructions add size. clang-tidy, which reads the compile
  # commands, lacks these flags.
  list(APPEND gramfit_library_flags -freorder-blocks-algorithm=simple -fno-reorder-blocks-and-partition
       -fno-tree-ch -fno-align-jumps -fno-align-functions -fno-schedule-insns2)
endif()

if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # On Windows, gcc aligns the stack to 16 bytes and still spills wider vectors as if they were
  # aligned (its bug 54412). With no inlining, the names of Eigen's functions overflow an object file.
  list(APPEND gramfit_common_flags -Wa,-muse-unaligned-vector-move -Wa,-mbig-obj
       $<$<CONFIG:Debug>:-O1>)
endif()

# The processors that the code is for, which need not be the one that builds it.
if(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(gramfit_processors ${CMAKE_OSX_ARCHITECTURES})
elseif(MSVC)
  set(gramfit_processors ${CMAKE_CXX_COMPILER_ARCHITECTURE_ID})
else()
  set(gramfit_processors ${CMAKE_SYSTEM_PROCESSOR})
endif()

if("${gramfit_processors}" MATCHES "x86_64|AMD64|amd64|x64")
  set(gramfit_instruction_sets baseline avx2 avx512)
else()
  set(gramfit_instruction_sets baseline)
  set(gramfit_baseline_flags "")
endif()

# A universal build compiles each file for both processors. Its arm64 half never calls the extra
# copies of the kernels.
if("arm64" IN_LIST gramfit_processors)
  foreach(isa IN LISTS gramfit_instruction_sets)
    list(TRANSFORM gramfit_${isa}_flags PREPEND "SHELL:-Xarch_x86_64 ")
  endforeach()
endif()
