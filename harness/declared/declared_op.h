// Turns a spec into an Op. Everything that the harness needs of the op is derived from the spec.
#pragma once

#include <memory>
#include <string_view>

#include "harness/declared/spec.h"
#include "harness/declared/user_reference.h"
#include "harness/specs/op.h"

namespace kvassay::harness {

// Returns the op for this spec, without its reference. That op can generate and classify calls, but
// computes no results. Equal specs give the same op, which lives as long as the process. Throws
// FileError.
const Op& declared_op(std::string_view json);

// Registers the op under its name, unless that very declaration is registered already. `reference`
// may be null. Throws FileError.
const Op& register_declared_op(std::string_view json,
                               std::unique_ptr<const UserReference> reference);

// Returns a declared op's spec, or null for a built-in op.
const Spec* spec_of(const Op& op);

}  // namespace kvassay::harness
