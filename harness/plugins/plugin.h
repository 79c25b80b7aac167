// A backend that runs a user's kernels.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "harness/backends/device_memory.h"
#include "harness/declared/user_reference.h"

namespace kvassay::harness {

// The front end for each language derives from this class, and adds its kernels in its constructor.
class Plugin : public Backend {
 public:
  Plugin(const std::string& name, std::unique_ptr<DeviceMemory> memory)
      : name_("plugin " + name), memory_(std::move(memory)) {}

  std::string_view name() const final { return name_; }
  std::string device() const final { return memory_->device(); }
  const Supports& supports() const final { return supports_; }
  int64_t workspace_bytes(const Op& /*op*/, const Layout& /*layout*/) const override { return 0; }
  Result run(const Op& op, const Image& image) final;
  SourceLines take_news_of_lines() final { return memory_->take_news_of_lines(); }

  std::string_view runs_on() const final { return memory_->backend_name(); }
  // By op, the JSON from which its Support was parsed.
  const ByName<std::string>& declarations() const { return declarations_; }
  virtual std::vector<std::string> slow_imports() const { return {}; }
  // Returns a script that shows the fault without kvassay, or an empty string if the front end
  // cannot write one.
  virtual std::string reproducer(const Case& /*call*/, const Fault& /*fault*/) { return ""; }

 protected:
  // Call this before the op's kernel is added. Throws Unsupported.
  static void add_op(const std::string& spec, std::unique_ptr<const UserReference> reference);
  // Throws Unsupported, with the cause, if the declaration is wrong.
  void add_kernel(const std::string& op, const std::string& declaration);
  // Calls the kernel, and sets `raised` or `returned` in the result. It may throw Unsupported, and
  // may leave work running on any stream. `stream` is null for the default stream.
  virtual Result call(const Op& op, const Binding& binding, void* stream) = 0;
  // In a framework such as PyTorch, reading a tensor's value on the host breaks a graph capture and
  // raises an exception. If this returns true, such an exception counts as the kernel refusing the
  // graph.
  virtual bool may_break_captures() const { return false; }

 private:
  Result call_as_asked(const Op& op, const Binding& binding);
  Result call_from_graph(const Op& op, const Binding& binding,
                         const std::function<void()>& restore);

  std::string name_;
  std::unique_ptr<DeviceMemory> memory_;
  ByName<std::string> declarations_;
  Supports supports_;
  std::set<std::string> compiled_;
};

}  // namespace kvassay::harness
