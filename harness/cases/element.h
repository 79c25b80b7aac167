// Single elements of any dtype, in memory of any alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "core/dtype.h"

namespace kvassay::harness {

// Holds every int64 and every double exactly, so that a value is rounded once, into its dtype.
using Number = long double;

std::pair<Number, Number> finite_range(DType dtype);  // Its lowest and its largest finite value.
double rounded_to(DType dtype, double value);         // Only for floats.

// Not for floats. A uint64 of 2^63 or more comes out negative.
int64_t load_integer(DType dtype, const std::byte* from);
void store_integer(DType dtype, std::byte* to,
                   int64_t value);  // Keeps the low bits. Not for floats.

Number load_number(DType dtype, const std::byte* from);
// Floats round to nearest even. False if `value` is out of the dtype's range, in which case a float
// is stored as an infinity and an integer not at all.
bool store_number(DType dtype, std::byte* to, Number value);

// For people: integers as large as hashes print in hex.
std::string integer_text(int64_t value);
std::string element_text(DType dtype, const std::byte* from);

}  // namespace kvassay::harness
