// What a module that was compiled for the host sees of the grid that runs it. grid.cpp defines these.
#pragma once
#include <stddef.h>

#include <utility>

struct Index {
  unsigned x;
};
extern Index threadIdx, blockIdx, blockDim, gridDim;
extern unsigned module_contents;  // that the running module was compiled for

void __syncthreads();
void synchronize_warp();
void yield_thread();
void sleep_thread();

// Takes arguments as the driver does, and tells their sizes as a module does. It is private to each module, since
// the dynamic linker would merge the sizes of two kernels of one name.
namespace {
template <auto kernel> struct Entry;
template <class... Parameters, void (*kernel)(Parameters...)> struct Entry<kernel> {
  static constexpr size_t SIZES[] = {sizeof(Parameters)..., 0};

  template <size_t... I> static void unpack(void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<Parameters*>(arguments[I])...);
  }
  static void call(void** arguments) { unpack(arguments, std::index_sequence_for<Parameters...>()); }
};
}  // namespace

#define EXPORT(name, kernel)                                                        \
  extern "C" void call_##name(void** arguments) { Entry<kernel>::call(arguments); } \
  extern "C" const size_t* sizes_##name() { return Entry<kernel>::SIZES; }
