/* kvassay from C: plug your kernels in to be tested, or call ours. docs/plugins.md explains both.
 * All of this header is stable. A library built against one version works with every later one. */
#ifndef KVASSAY_C_API_H
#define KVASSAY_C_API_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C. */
#include <dlpack/dlpack.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
#define KVASSAY_API extern "C" __attribute__((visibility("default")))
#else
#define KVASSAY_API __attribute__((visibility("default")))
#endif

#define KVASSAY_ABI_VERSION 1

typedef enum {
  KVASSAY_OK = 0,
  /* The call breaks a rule. These are named for Python's exceptions, as the rules' kinds are. */
  KVASSAY_VALUE_ERROR = 1,
  KVASSAY_TYPE_ERROR = 2,
  KVASSAY_NOT_IMPLEMENTED_ERROR = 3,
  KVASSAY_INDEX_ERROR = 4,
  KVASSAY_ASSERTION_ERROR = 7,
  KVASSAY_RUNTIME_ERROR = 8,
  KVASSAY_UNSUPPORTED = 5, /* This kernel does not take the call, which is then skipped. */
  KVASSAY_FAILED = 6       /* Anything else, such as a missing argument or a CUDA error. */
} KvassayStatus;

typedef enum {
  KVASSAY_TENSOR = 0,
  KVASSAY_INTEGER = 1, /* Flags too, and choices by their index. */
  KVASSAY_REAL = 2,
  KVASSAY_INTEGERS = 3
} KvassayType;

typedef struct {
  const char* name; /* As in docs/ops.md. In a list: "real_kv_sources[0].page_size". */
  KvassayType type;
  const DLTensor* tensor; /* What a plug-in is given always has strides, and a byte_offset of 0. */
  int64_t integer;        /* The value, or the length of `integers`. */
  double real;
  const int64_t* integers;
} KvassayArgument;

typedef struct {
  const KvassayArgument* arguments; /* An optional argument may be left out. */
  int64_t argument_count;
  void* stream;       /* A cudaStream_t, on which all of the call's work must go. */
  char message[1024]; /* Set with any status but KVASSAY_OK. */
} KvassayCall;

/* ---- Reading a call ---- */

static inline const KvassayArgument* kvassay_find(const KvassayCall* call, const char* name) {
  for (int64_t i = 0; i < call->argument_count; ++i) {
    if (strcmp(call->arguments[i].name, name) == 0) return &call->arguments[i];
  }
  return NULL;
}

/* Returns the tensor of this name, or null if the call has none. */
static inline const DLTensor* kvassay_tensor(const KvassayCall* call, const char* name) {
  const KvassayArgument* argument = kvassay_find(call, name);
  return argument ? argument->tensor : NULL;
}

/* Returns the integer of this name, or 0 if the call has none. An integer whose default is not 0
 * is always passed to a plug-in. */
static inline int64_t kvassay_integer(const KvassayCall* call, const char* name) {
  const KvassayArgument* argument = kvassay_find(call, name);
  return argument ? argument->integer : 0;
}

/* Returns the real number of this name, or 0 if the call has none. */
static inline double kvassay_real(const KvassayCall* call, const char* name) {
  const KvassayArgument* argument = kvassay_find(call, name);
  return argument ? argument->real : 0;
}

static inline KvassayStatus kvassay_refuse(KvassayCall* call, KvassayStatus status,
                                           const char* message) {
  snprintf(call->message, sizeof(call->message), "%s", message);
  return status;
}

/* ---- Making a call ---- */

static inline KvassayArgument kvassay_tensor_argument(const char* name, const DLTensor* tensor) {
  KvassayArgument argument = {name, KVASSAY_TENSOR, tensor, 0, 0, NULL};
  return argument;
}
static inline KvassayArgument kvassay_integer_argument(const char* name, int64_t value) {
  KvassayArgument argument = {name, KVASSAY_INTEGER, NULL, value, 0, NULL};
  return argument;
}
static inline KvassayArgument kvassay_real_argument(const char* name, double value) {
  KvassayArgument argument = {name, KVASSAY_REAL, NULL, 0, value, NULL};
  return argument;
}
static inline KvassayArgument kvassay_integers_argument(const char* name, const int64_t* values,
                                                        int64_t count) {
  KvassayArgument argument = {name, KVASSAY_INTEGERS, NULL, count, 0, values};
  return argument;
}

/* ---- Our kernels, in libkvassay.so ---- */

KVASSAY_API int32_t kvassay_abi_version(void);
KVASSAY_API KvassayStatus kvassay_run(const char* op, KvassayCall* call);
/* If this is positive, the call needs one more argument: "workspace", a contiguous uint8 tensor of
 * that length. It is 0 for a call that kvassay_run() would fail on before it needs one. */
KVASSAY_API int64_t kvassay_workspace_bytes(const char* op, const KvassayCall* call);

/* ---- Your kernels ---- */

typedef struct {
  const char* op;
  KvassayStatus (*run)(const char* op, KvassayCall* call);
  const char* supports; /* JSON. Null stands for the defaults in docs/plugins.md. */
  int64_t (*workspace_bytes)(const char* op, const KvassayCall* call); /* May be null. */
} KvassayKernel;

typedef struct {
  int32_t abi_version;
  DLDeviceType device; /* Where its tensors are to lie: kDLCPU or kDLCUDA. */
  const KvassayKernel* kernels;
  int64_t kernel_count;
} KvassayPlugin;

KVASSAY_API const KvassayPlugin* kvassay_plugin(void);

/* Defines kvassay_plugin(), from a device and the initialisers of one or more KvassayKernels. */
#define KVASSAY_PLUGIN(device, ...)                                                             \
  KVASSAY_API const KvassayPlugin* kvassay_plugin(void) {                                       \
    static const KvassayKernel kvassay_kernels[] = {__VA_ARGS__};                               \
    static const KvassayPlugin plugin = {KVASSAY_ABI_VERSION, device, kvassay_kernels,          \
                                         sizeof(kvassay_kernels) / sizeof(kvassay_kernels[0])}; \
    return &plugin;                                                                             \
  }

/* ---- Your ops, which docs/declaring-an-op.md explains ---- */

typedef struct {
  const char* spec; /* JSON. */
  /* The reference writes the results into their tensors. The call's tensors are contiguous and on
   * the host, and all floats are float64. Each named size is passed as an integer argument too. */
  KvassayStatus (*reference)(const char* op, KvassayCall* call);
  /* The judge gets such a call with a kernel's results, and the name of a result that is "judged".
   * Any status but KVASSAY_OK says that this result is wrong. The judge may be null. */
  KvassayStatus (*judge)(const char* result, KvassayCall* call);
} KvassayOp;

/* The list ends with an entry whose spec is null. A library need not have this function. */
KVASSAY_API const KvassayOp* kvassay_ops(void);

/* Defines kvassay_ops(), from the initialisers of one or more KvassayOps. */
#define KVASSAY_OPS(...)                                                       \
  KVASSAY_API const KvassayOp* kvassay_ops(void) {                             \
    static const KvassayOp kvassay_list[] = {__VA_ARGS__, {NULL, NULL, NULL}}; \
    return kvassay_list;                                                       \
  }

/* NOLINTEND(modernize-*, readability-identifier-naming) */
#endif
