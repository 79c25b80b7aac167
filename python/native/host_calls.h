// The Python side of a plug-in, in the harness's terms.
#pragma once

#include <memory>

#include "harness/backends/backend.h"
#include "harness/declared/user_reference.h"
#include "python/native/values.h"

namespace kvassay::python {

// `reference` is a kvassay._reference.Reference.
std::unique_ptr<const harness::UserReference> make_reference(nb::handle reference);

// `host` is a kvassay._host.Host.
nb::dict export_for(nb::handle host, const harness::Op& op, const harness::Binding& binding,
                    bool is_on_gpu);
// Calls the host's kernel for the op. Throws Unsupported.
harness::Result call_kernel(nb::handle host, const harness::Op& op, const harness::Binding& binding,
                            bool is_on_gpu, void* stream = nullptr);

}  // namespace kvassay::python
