#include "fuzz/worker/c_plugin.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <deque>
#include <filesystem>

#include "bindings/c_status.h"
#include "core/dlpack.h"
#include "harness/backends/kernel_call.h"

namespace kvassay::fuzz {
namespace {

using harness::Unsupported;

// A call's arguments, with all that they point to.
class CArguments {
 public:
  CArguments(const harness::Binding& binding, bool is_for_gpu) {
    for (const auto& [name, placement] : binding.layout().placements()) {
      Tensor& tensor = tensors_.emplace_back(binding.tensor(name));
      if (!is_for_gpu) tensor.device = Device::host();
      list_.push_back(
          kvassay_tensor_argument(name.c_str(), &views_.emplace_back(to_dlpack(tensor))));
    }
    for (const auto& [name, value] : binding.call().args)
      std::visit([&](const auto& each) { add(name.c_str(), each); }, value);
  }

  KvassayCall call() const {
    return {.arguments = list_.data(), .argument_count = std::ssize(list_)};
  }

 private:
  void add(const char* /*name*/, const harness::TensorData& /*placed above*/) {}
  void add(const char* name, bool flag) { add(name, int64_t{flag}); }
  void add(const char* name, int64_t value) {
    list_.push_back(kvassay_integer_argument(name, value));
  }
  void add(const char* name, double value) { list_.push_back(kvassay_real_argument(name, value)); }
  void add(const char* name, const harness::Integers& values) {
    list_.push_back(kvassay_integers_argument(name, values.data(), std::ssize(values)));
  }

  std::deque<Tensor> tensors_;
  std::deque<DLTensor> views_;
  std::vector<KvassayArgument> list_;
};

class CPlugin : public harness::Plugin {
 public:
  CPlugin(const SharedLibrary& library, std::unique_ptr<harness::DeviceMemory> memory)
      : Plugin(std::filesystem::path(library.path()).filename(), std::move(memory)),
        is_for_gpu_(library.is_for_gpu()) {
    for (const KvassayKernel& kernel :
         std::span(library.plugin().kernels, library.plugin().kernel_count)) {
      if (kernel.op == nullptr || kernel.run == nullptr)
        throw Unsupported("one of its kernels has no op or no function");
      add_kernel(kernel.op, kernel.supports != nullptr ? kernel.supports : "{}");
      if (!harness::find_op(kernel.op)->returned().empty())
        throw Unsupported(fmt::format("{} allocates, which only a Python kernel can", kernel.op));
      kernels_[kernel.op] = kernel;
    }
  }

  int64_t workspace_bytes(const harness::Op& op, const harness::Layout& layout) const override {
    const KvassayKernel& kernel = kernels_.find(op.name())->second;
    if (kernel.workspace_bytes == nullptr) return 0;
    const CArguments arguments(harness::Binding(layout), is_for_gpu_);
    const KvassayCall call = arguments.call();
    const harness::KernelCall running(layout);
    return std::max<int64_t>(kernel.workspace_bytes(kernel.op, &call), 0);
  }

 private:
  harness::Result call(const harness::Op& op, const harness::Binding& binding) override {
    const KvassayKernel& kernel = kernels_.find(op.name())->second;
    const CArguments arguments(binding, is_for_gpu_);
    KvassayCall call = arguments.call();
    const KvassayStatus status = kernel.run(kernel.op, &call);
    const std::string message(call.message, strnlen(call.message, sizeof(call.message)));
    if (status == KVASSAY_OK) return {};
    if (status == KVASSAY_UNSUPPORTED) throw Unsupported("the kernel does not take it: " + message);
    const std::optional<ErrorKind> kind = bindings::error_kind_of(status);
    return {.raised = harness::Raised{std::string(kind ? kind_name(*kind) : "a failure"), message}};
  }

  bool is_for_gpu_;
  harness::ByName<KvassayKernel> kernels_;
};

}  // namespace

SharedLibrary::SharedLibrary(const std::string& path)
    : path_(path), handle_(dlopen(path.c_str(), RTLD_NOW)) {
  if (handle_ == nullptr) throw Unsupported(dlerror());
  const auto entry = reinterpret_cast<decltype(&kvassay_plugin)>(dlsym(handle_, "kvassay_plugin"));
  if (entry != nullptr) plugin_ = entry();
  if (plugin_ == nullptr)
    throw Unsupported(
        "it exports no kvassay_plugin(); KVASSAY_PLUGIN() in <kvassay/c_api.h> makes one");
  if (plugin_->abi_version < 1 || plugin_->abi_version > KVASSAY_ABI_VERSION) {
    throw Unsupported(
        fmt::format("it is built for version {} of the C interface, and this kvassay has {}",
                    plugin_->abi_version, KVASSAY_ABI_VERSION));
  }
  if (plugin_->device != kDLCPU && plugin_->device != kDLCUDA)
    throw Unsupported("its device must be kDLCPU or kDLCUDA");
  if (plugin_->kernels == nullptr || plugin_->kernel_count < 1)
    throw Unsupported("it has no kernel");
}

std::unique_ptr<harness::Plugin> make_c_plugin(const SharedLibrary& library,
                                               std::unique_ptr<harness::DeviceMemory> memory) {
  return std::make_unique<CPlugin>(library, std::move(memory));
}

}  // namespace kvassay::fuzz
