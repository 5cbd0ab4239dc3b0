// The XLA FFI handler: hands a call's buffers to a tape of kernels/cpu/tape.h. Compiled against the installed JAX.
#include <stdint.h>

#include "xla/ffi/api/c_api.h"

using Serve = const char* (*)(const void* tape, char* const* inputs, char* const* outputs);

// The attributes come sorted by name: `serve`, then `tape`.
static uint64_t attribute(const XLA_FFI_CallFrame* frame, int index) {
  return *static_cast<uint64_t*>(static_cast<XLA_FFI_Scalar*>(frame->attrs.attrs[index])->value);
}

static void find_data(void** buffers, int64_t count, char** data) {
  for (int64_t i = 0; i < count; ++i) data[i] = static_cast<char*>(static_cast<XLA_FFI_Buffer*>(buffers[i])->data);
}

extern "C" XLA_FFI_Error* ovphysx_step(XLA_FFI_CallFrame* frame) {
  if (XLA_FFI_Extension_Base* extension = frame->extension_start;
      extension && extension->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata& metadata = *reinterpret_cast<XLA_FFI_Metadata_Extension*>(extension)->metadata;
    metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
    metadata.traits = 0, metadata.state_type_id = XLA_FFI_UNKNOWN_TYPE_ID;
    return nullptr;
  }
  char *inputs[frame->args.size], *outputs[frame->rets.size];  // the first of each is the token that orders calls
  find_data(frame->args.args, frame->args.size, inputs), find_data(frame->rets.rets, frame->rets.size, outputs);
  const auto serve = reinterpret_cast<Serve>(attribute(frame, 0));
  const char* error = serve(reinterpret_cast<const void*>(attribute(frame, 1)), inputs + 1, outputs + 1);
  if (!error) return nullptr;
  XLA_FFI_Error_Create_Args details{XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr, error, XLA_FFI_Error_Code_ABORTED};
  return frame->api->XLA_FFI_Error_Create(&details);
}
