// Plug-ins that are shared libraries: see <kvassay/c_api.h>.
#pragma once

#include <kvassay/c_api.h>

#include <memory>
#include <string>

#include "harness/plugins/plugin.h"

namespace kvassay::fuzz {

// It stays loaded for good. All of these throw harness::Unsupported.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path);

  void* handle() const { return handle_; }
  const std::string& path() const { return path_; }
  const KvassayPlugin& plugin() const { return *plugin_; }
  const KvassayOp* ops() const;  // Null if it declares none.
  bool is_for_gpu() const { return plugin_->device == kDLCUDA; }

 private:
  std::string path_;
  void* handle_;
  const KvassayPlugin* plugin_ = nullptr;
};

std::unique_ptr<harness::Plugin> make_c_plugin(const SharedLibrary& library,
                                               std::unique_ptr<harness::DeviceMemory> memory);

}  // namespace kvassay::fuzz
