cmake_minimum_required(VERSION 3.20)
project(ovphysx LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

separate_arguments(OPTIONS UNIX_COMMAND "${CMAKE_CXX_FLAGS} -Wall -Wextra -Wno-unused-function")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")  # GCC 12 reports its own AVX-512 headers as uninitialised
  list(APPEND OPTIONS -Wno-maybe-uninitialized -Wno-uninitialized)
endif()

set(OVPHYSX_SANITIZE "" CACHE STRING "A value for -fsanitize")
if(OVPHYSX_SANITIZE)
  set(SANITIZE -fsanitize=${OVPHYSX_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_options(${SANITIZE})
  add_link_options(${SANITIZE})
endif()

# The scheduler and its threads.
nanobind_add_module(_native NB_STATIC NOMINSIZE NOSTRIP kernels/cpu/module.cpp kernels/cpu/pool.cpp)
target_include_directories(_native PRIVATE kernels)
target_link_libraries(_native PRIVATE Threads::Threads)
install(TARGETS _native LIBRARY DESTINATION ovphysx)

# The wider kernels gather with instructions that sanitizers cannot see into.
set(WIDTHS 4)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND NOT OVPHYSX_SANITIZE)
  list(APPEND WIDTHS 8 16)
  target_compile_definitions(_native PRIVATE OVPHYSX_HAS_AVX_KERNELS)
endif()

# The kernels: a library of the shared ones and one for each solver's folder, in each SIMD width.
file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS kernels/*.cuh kernels/*.h kernels/*.cpp kernels/*.py tensors/*.py)
file(GLOB SOLVERS CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/kernels/solvers kernels/solvers/*/__init__.py)
list(TRANSFORM SOLVERS REPLACE "/.*" "")
foreach(name shared ${SOLVERS})
  foreach(lanes ${WIDTHS})
    set(library ${PROJECT_BINARY_DIR}/${name}-${lanes}.so)
    add_custom_command(
      OUTPUT ${library}
      COMMAND Python::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/build_kernels.py ${name} ${lanes} ${library}
              ${CMAKE_CXX_COMPILER} ${OPTIONS} ${SANITIZE}
      DEPENDS tools/build_kernels.py ${SOURCES}
      VERBATIM)
    add_custom_target(${name}-${lanes} ALL DEPENDS ${library})
    install(PROGRAMS ${library} DESTINATION ovphysx/_libraries)
  endforeach()
endforeach()
