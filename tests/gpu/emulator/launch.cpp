// The GPU's source, unchanged, with a launch function for each entry point that takes arguments as the driver does.
#include <utility>

#include "cpu/pool.h"
#include "cuda.h"

// One library stands for all modules, which would take minutes to build: it has every kernel, and is told the contents.
static int contents;
#define CONTENTS contents
#define ENTRIES FOR_EACH_KERNEL(ENTRY) SET_LAUNCH

namespace device {
#include "source.cu"
}

struct Argument {
  const void* value;
  size_t size;
};

template <class... Parameters, size_t... I>
const char* launch(void (*kernel)(Parameters...), std::index_sequence<I...>, const Grid& grid, const Argument* given) {
  if (((given[I].size != sizeof(Parameters)) || ...)) return "an argument has the wrong size";
  if (grid.threads > BLOCK_SIZE) return "the block exceeds the launch bounds";
  const ovphysx::FlushDenormals flush;
  contents = grid.contents;
  return scheduler.run(grid, [=] { kernel(*static_cast<const Parameters*>(given[I].value)...); });
}

template <class... Parameters>
const char* launch(void (*kernel)(Parameters...), const Grid& grid, const Argument* given, int count) {
  if (count != sizeof...(Parameters)) return "the number of arguments is wrong";
  return launch(kernel, std::index_sequence_for<Parameters...>(), grid, given);
}

#define EXPORT(name)                                                                                 \
  extern "C" const char* launch_ovphysx_##name(const Grid* grid, const Argument* given, int count) { \
    return launch(device::ovphysx_##name, *grid, given, count);                                      \
  }

FOR_EACH_KERNEL(EXPORT)
EXPORT(set_launch)
