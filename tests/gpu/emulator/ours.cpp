// The GPU's source, unchanged, with its entry points exported.
#include "cuda.h"

// One library stands for all modules, which would take minutes to build: it has every kernel, and is told the contents.
#define CONTENTS int(module_contents)
#define ENTRIES FOR_EACH_KERNEL(ENTRY) SET_LAUNCH

namespace device {
#include "source.cu"
}

#define EXPORT_OURS(name) EXPORT(ovphysx_##name, device::ovphysx_##name)
FOR_EACH_KERNEL(EXPORT_OURS)
EXPORT_OURS(set_launch)
