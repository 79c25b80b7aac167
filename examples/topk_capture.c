/* A plug-in in C, for the CPU:
 *   kvassay build topk_capture.c -o topk_capture.so && kvassay fuzz --plugin topk_capture.so */
#include <kvassay/c_api.h>

static KvassayStatus capture(const char* op, KvassayCall* call) {
  const DLTensor* buffer = kvassay_tensor(call, "device_buffer");
  const DLTensor* indices = kvassay_tensor(call, "topk_indices");
  const int64_t layer = kvassay_integer(call, "layer_id");
  (void)op;
  if (layer < 0 || layer >= buffer->shape[1]) {
    return kvassay_refuse(call, KVASSAY_INDEX_ERROR, "there is no such layer");
  }

  int32_t* to = (int32_t*)buffer->data + layer * buffer->strides[1];
  const int32_t* from = (const int32_t*)indices->data;
  for (int64_t token = 0; token < indices->shape[0]; ++token) {
    for (int64_t i = 0; i < indices->shape[1]; ++i) {
      to[token * buffer->strides[0] + i * buffer->strides[2]] =
          from[token * indices->strides[0] + i * indices->strides[1]];
    }
  }
  return KVASSAY_OK;
}

KVASSAY_PLUGIN(kDLCPU, {"topk_capture", capture,
                        "{\"dtypes\": [\"int32\"], \"strides\": \"any\", \"far_offsets\": true,"
                        " \"errors\": {\"layer_id.*\": \"kind\"}}",
                        NULL})
