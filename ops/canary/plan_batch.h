// The generator and the breakers that `plan` and `plan_offsets` share.
#pragma once

#include <cstdint>

#include "harness/generation/tensor_breakers.h"
#include "harness/specs/dimension.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

struct BatchSizes {
  int64_t requests;
  int64_t write_capacity;
  int64_t verify_capacity;  // Slightly more or less than the number of entries.
};

// Sets the arguments of a PlanBatch, and the limits.
BatchSizes generate_batch(Case& call, Draw& draw);
void corrupt_batch(Case& call, Draw& draw);
// Moves the requests to far rows of req_to_token and of `other_table`, if the call has that.
void move_batch_far(Case& call, int64_t address_space, Draw& draw,
                    std::string_view other_table = {});

// `per_request` names the op's own tensors with an element for each request.
std::vector<Dimension> batch_dimensions(const std::vector<std::string>& per_request,
                                        const std::string& other_table = {});

struct BatchOutputs {
  Target write_offsets;
  Target seeds;
  Target verify_num_valid;
  Target enable;
  Target write_num_valid_reqs;

  TensorBreakers::Targets all() const {
    return {write_offsets, seeds, verify_num_valid, enable, write_num_valid_reqs};
  }
};

// Returns the rows of req_to_token, and of the other table, that belong to no request.
ByName<Integers> unnamed_rows(const Case& call, std::string_view other_table = {});

TensorBreakers::Targets batch_inputs();
// Adds all shared breakers except those for verify_capacity and SGLang's batch limit, which each op
// checks in its own way.
void add_batch_breakers(TensorBreakers& tensors, const BatchOutputs& out, const Target& first);

int64_t count_entries(const Integers& rows, const Integers& prefixes, int64_t window);

}  // namespace kvassay::ops
