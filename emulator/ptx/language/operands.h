// Reads the operands of operations, and the values of variables. These throw NotSupported.
#pragma once

#include "emulator/ptx/language/syntax.h"
#include "emulator/ptx/language/tokens.h"

namespace kvassay::emulator::ptx {

Operand read_operand(Tokens& tokens, int depth = 0);
uint64_t read_integer(Tokens& tokens);

}  // namespace kvassay::emulator::ptx
