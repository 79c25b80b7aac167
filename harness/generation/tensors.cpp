#include "harness/generation/tensors.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "core/arithmetic.h"

namespace kvassay::harness {

TensorData random_bytes(DType dtype, Integers shape, Draw& draw) {
  TensorData tensor = TensorData::filled(dtype, std::move(shape));
  const size_t size = tensor.bytes.size();
  Draw bulk = draw.fork();
  tensor.bytes.resize((size + 7) / 8 * 8);
  for (size_t at = 0; at < size; at += 8) {
    const uint64_t word = bulk.bits();
    std::memcpy(&tensor.bytes[at], &word, sizeof(word));
  }
  tensor.bytes.resize(size);
  return tensor;
}

TensorData random_below(DType dtype, Integers shape, int64_t bound, Draw& draw) {
  TensorData tensor = TensorData::filled(dtype, std::move(shape));
  Draw bulk = draw.fork();
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) tensor.set(i, bulk.below(bound));
  return tensor;
}

TensorData random_tokens(DType dtype, Integers shape, Draw& draw) {
  constexpr int64_t kVocabulary = 150'000;
  return draw.one_in(3) ? random_bytes(dtype, std::move(shape), draw)
                        : random_below(dtype, std::move(shape), kVocabulary, draw);
}

TensorData unwritten(DType dtype, Integers shape) {
  return TensorData::filled(dtype, std::move(shape), -777);
}

TensorData on_host(TensorData tensor) {
  tensor.on_host = true;
  return tensor;
}

Integers running_sum(const Integers& lengths, int64_t first) {
  Integers sums{first};
  for (const int64_t length : lengths) sums.push_back(sums.back() + length);
  return sums;
}

int64_t largest(const Integers& values) {
  return values.empty() ? 0 : std::max<int64_t>(std::ranges::max(values), 0);
}

int64_t draw_odds(Draw& draw) {
  return draw.pick({0, 0, 0, 0, 0, 0, 0, 0, 200, 200, 30, 30, 5, 5, 2, 1});
}

TensorData with_flipped_bits(TensorData tensor, Draw& draw) {
  const int64_t odds = draw_odds(draw);
  Draw bulk = draw.fork();
  for (int64_t i = 0; i < tensor.length(); ++i) {
    if (!bulk.one_in(odds)) continue;
    tensor.set(i, tensor.get(i) ^ static_cast<int64_t>(uint64_t{1} << bulk.below(64)));
  }
  return tensor;
}

void corrupt_values(TensorData& tensor, int64_t live, int64_t bound, Draw& draw) {
  live = std::min(live, tensor.count());
  if (live <= 0) return;
  for (int64_t left = draw.pick({1, 1, 1, 2, 8}); left > 0; --left) {
    const int64_t index = draw.pick({0, live - 1, draw.below(live), draw.below(live)});
    tensor.set(index, draw.wild_index(bound));
  }
}

void drop_rows(TensorData& tensor, Draw& draw) {
  if (tensor.length() < 2) return;
  Integers shape = tensor.shape;
  shape[0] = draw.pick({shape[0] - 1, draw.between(1, shape[0] - 1)});
  tensor.reshape(shape);
}

Integers draw_giant_shape(int64_t rank, Draw& draw) {
  Integers shape(rank);
  for (int64_t& extent : shape) extent = draw.pick({1, 1, 2});
  shape[draw.below(rank)] = (int64_t{1} << draw.pick({31, 31, 32, 34})) + draw.between(1, 40);
  return shape;
}

int64_t draw_shift(int64_t row_elements, int64_t row_bytes, int64_t address_space, Draw& draw) {
  if (row_elements <= 0) return 0;
  Integers shifts;
  for (const int64_t reach : {int64_t{1} << 31, int64_t{1} << 32}) {
    for (const int64_t shift : {reach / row_elements, reach}) {
      if (saturating_multiply(shift, row_bytes) <= address_space) shifts.push_back(shift);
    }
  }
  return shifts.empty() ? 0 : shifts[draw.below(std::ssize(shifts))];
}

void shift_rows(TensorData& tensor, int64_t shift) {
  Integers& rows = tensor.rows.emplace(tensor.length());
  std::iota(rows.begin(), rows.end(), shift);
  tensor.shape[0] += shift;
}

void shift_indices(TensorData& tensor, int64_t least, int64_t shift) {
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const int64_t value = tensor.get(i);
    if (value >= least && value <= kInt64Max - shift) tensor.set(i, value + shift);
  }
}

}  // namespace kvassay::harness
