cmake_minimum_required(VERSION 3.20)
project(ovphysx LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(GENERATED generated/fields.cuh generated/programs.cuh generated/digest.h)
add_custom_command(
  OUTPUT ${GENERATED}
  COMMAND Python::Interpreter -B ${PROJECT_SOURCE_DIR}/tools/generate_headers.py ${PROJECT_BINARY_DIR}
  DEPENDS tools/generate_headers.py kernels/codegen.py kernels/program.py ovphysx/step.py
          tensors/fields.py tensors/flags.py tensors/joint_records.py tensors/records.py tensors/schema.py)
add_custom_target(generated_headers DEPENDS ${GENERATED})
include_directories(kernels ${PROJECT_BINARY_DIR})

set(OVPHYSX_SANITIZE "" CACHE STRING "A value for -fsanitize")
if(OVPHYSX_SANITIZE)
  add_compile_options(-fsanitize=${OVPHYSX_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${OVPHYSX_SANITIZE})
endif()

nanobind_add_module(_native NB_STATIC NOMINSIZE NOSTRIP kernels/cpu/module.cpp kernels/cpu/pool.cpp)
add_dependencies(_native generated_headers)
target_link_libraries(_native PRIVATE Threads::Threads)
install(TARGETS _native LIBRARY DESTINATION ovphysx)

# The kernels, once for each SIMD width. Fused multiply-adds would make the widths round differently.
# GCC 12 reports its own AVX-512 headers as uninitialised.
function(add_variant lanes)
  add_library(lanes${lanes} OBJECT kernels/cpu/variant.cpp)
  add_dependencies(lanes${lanes} generated_headers)
  target_compile_definitions(lanes${lanes} PRIVATE OVPHYSX_LANES=${lanes} OVPHYSX_VARIANT=lanes${lanes})
  target_compile_options(lanes${lanes} PRIVATE -O2 -ffp-contract=off -fno-math-errno -fno-strict-aliasing -Wall -Wextra ${ARGN})
  target_compile_options(lanes${lanes} PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-uninitialized>")
  target_link_libraries(_native PRIVATE lanes${lanes})
endfunction()

# The wider kernels gather with instructions that sanitizers cannot see into.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT OVPHYSX_SANITIZE)
  add_variant(4 -msse4.2)  # which NumPy needs too
  target_compile_definitions(_native PRIVATE OVPHYSX_HAS_AVX_VARIANTS)
  add_variant(8 -mavx2)
  add_variant(16 -mavx512f -mavx512dq -mavx512vl)
else()
  add_variant(4)
endif()
