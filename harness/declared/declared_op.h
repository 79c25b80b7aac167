// The op that a spec describes. All that the harness needs of it is derived from the spec.
#pragma once

#include <memory>
#include <string_view>

#include "harness/declared/spec.h"
#include "harness/declared/user_reference.h"
#include "harness/specs/op.h"

namespace kvassay::harness {

// The op of this spec, without its reference. It can generate and classify calls, but computes no
// result. Equal specs give the same op, which lives as long as the process. Throws FileError.
const Op& declared_op(std::string_view json);

// Registers the op under its name, unless that very declaration is registered already. `reference`
// may be null. Throws FileError.
const Op& register_declared_op(std::string_view json,
                               std::unique_ptr<const UserReference> reference);

// Null for a built-in op.
const Spec* spec_of(const Op& op);

}  // namespace kvassay::harness
