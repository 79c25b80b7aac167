// Loads, stores and prints single elements of any dtype, at addresses of any alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "core/dtype.h"

namespace kvassay::harness {

// Holds every int64 and every double exactly, so that a value is rounded once, into its dtype.
using Number = long double;

// The dtype's lowest and largest finite values.
std::pair<Number, Number> finite_range(DType dtype);
double rounded_to(DType dtype, double value);  // `dtype` must be a float.

// `dtype` must not be a float. A uint64 of 2^63 or more comes out negative.
int64_t load_integer(DType dtype, const std::byte* from);
void store_integer(DType dtype, std::byte* to,
                   int64_t value);  // Keeps the low bits. Not for floats.

Number load_number(DType dtype, const std::byte* from);
// Rounds floats to nearest even. Returns false if `value` is outside the dtype's range. A float is
// then stored as an infinity, and an integer is not stored at all.
bool store_number(DType dtype, std::byte* to, Number value);

// Formats a value for a report. Integers that are as large as hashes are printed in hex.
std::string integer_text(int64_t value);
std::string element_text(DType dtype, const std::byte* from);

}  // namespace kvassay::harness
