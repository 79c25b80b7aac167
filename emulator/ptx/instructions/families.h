// The instruction set. Each function decodes a family of operations, and gives an empty action for
// one of another family. The meanings are those of NVIDIA's "Parallel Thread Execution ISA".
#pragma once

#include "emulator/ptx/decoding/form.h"

namespace kvassay::emulator::ptx {

Action decode_integer_arithmetic(Form& form);
Action decode_bit_operation(Form& form);
Action decode_float_arithmetic(Form& form);
Action decode_comparison(Form& form);
Action decode_move(Form& form);
Action decode_conversion(Form& form);
Action decode_memory_access(Form& form);
Action decode_atomic(Form& form);
Action decode_async_copy(Form& form);
Action decode_bulk_copy(Form& form);
Action decode_tensor_map(Form& form);
Action decode_memory_barrier(Form& form);
Action decode_collective(Form& form);
Action decode_barrier(Form& form);
Action decode_matrix_operation(Form& form);
Action decode_opaque_fragments(Form& form);
Action decode_warpgroup_product(Form& form);

inline void do_nothing(Warp& /*warp*/, Mask /*active*/) {}

}  // namespace kvassay::emulator::ptx
