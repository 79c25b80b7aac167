// KvOffloader, from Python. A build without CUDA lacks it.
#include "python/native/module.h"

#ifdef KVASSAY_HAS_CUDA
#include "core/argument_binder.h"
#include "optimized/kv/kv_offloader.h"
#endif

namespace kvassay::python {

#ifdef KVASSAY_HAS_CUDA
namespace {

class Offloader {
 public:
  // `arguments` are those of kv_offload, of which only the layers and the host pages are kept.
  explicit Offloader(const nb::dict& arguments)
      : call_(harness::require_built_in_op(KvOffloadArgs::kOp), arguments),
        offloader_(offloader_for(bind_arguments<KvOffloadArgs>(call_.named()))) {}

  void copy(bool is_to_host, int64_t token_count, nb::handle kv_indices, nb::handle page_indices,
            nb::handle status) const {
    TensorImporter tensors(/*only_reads=*/false);
    KvOffloader::Request request{
        .kv_indices = tensors.import("kv_indices", kv_indices, {}),
        .page_indices = tensors.import("page_indices", page_indices, {}),
        .direction = is_to_host ? OffloadDirection::kToHost : OffloadDirection::kToDevice,
        .token_count = token_count};
    if (!status.is_none()) request.status = tensors.import("status", status, kOutput);
    void* stream = tensors.current_stream().value_or(nullptr);
    const nb::gil_scoped_release released;
    offloader_.copy(request, {.stream = static_cast<cudaStream_t>(stream)});
  }

 private:
  static KvOffloader offloader_for(const KvOffloadArgs& args) {
    return {args.layers, args.host_pages};
  }

  LiveCall call_;  // It keeps the exported tensors alive.
  KvOffloader offloader_;
};

}  // namespace
#endif

void define_offloader([[maybe_unused]] nb::module_& module) {
#ifdef KVASSAY_HAS_CUDA
  nb::class_<Offloader>(module, "Offloader")
      .def(nb::init<const nb::dict&>())
      .def("copy", &Offloader::copy, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
#endif
}

}  // namespace kvassay::python
