// A thread moves the same piece of a token's K and of its V. It loads them together with the slot,
// so that it waits for memory only once.
#include "core/arithmetic.h"
#include "core/float8.h"
#include "optimized/device/block_size.cuh"
#include "optimized/device/divisor.cuh"
#include "optimized/device/elements.cuh"
#include "optimized/device/integer_cell.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/strided.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/forward_ops.h"

namespace kvassay {
namespace {

constexpr int kThreads = 256;

struct Side {
  static Side of(const Tensor& rows, const Tensor& cache, const std::optional<Tensor>& scale,
                 int64_t piece_elements) {
    return {Bytes<2>::of(rows), Bytes<2>::of(cache), data_or_null<const float>(scale),
            rows.shape[1] / piece_elements};
  }
  __device__ float factor() const { return scale != nullptr ? 1 / __ldg(scale) : 1; }

  Bytes<2> rows;
  Bytes<2> cache;
  const float* scale;
  int64_t pieces;  // Of a row: packs or elements.
};

struct Params {
  __device__ void flag_if_past_end(int64_t slot) const {
    if (slot >= slot_count && slot != reserved) flag_bad_data(status);
  }

  Side sides[2];
  IntegerList slots;  // [tokens]; negative is skipped
  int64_t slot_count;
  int64_t reserved;
  uint32_t reserved_row;  // The same if the caches have that slot, and else one past their end.
  int64_t row_pieces;     // At least 1, so that the slot of an empty row is checked too.
  Divisor by_row_pieces;  // Only for the packed kernels.
  int64_t items;
  DType dtype;
  int element_bytes;
  bool narrows;
  int32_t* status;
};

// Values beyond the range become the largest.
__device__ uint16_t to_float8_pair(float low, float high) {
#if __CUDA_ARCH__ >= 890
  uint16_t pair = 0;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto encode = [](float value) -> uint32_t {
    const uint32_t sign = __float_as_uint(value) >> 24 & 0x80;
    const float size = fminf(fabsf(value), kLargestE4m3fn);
    // Under 2^-6 the steps are 2^-9, as are those of a float32 from 2^14 on.
    const uint32_t subnormal = __float_as_uint(size + 0x1p14F) & 0xf;
    const uint32_t bits = __float_as_uint(size) - (120U << 23);
    const uint32_t normal = (bits + 0x7ffff + (bits >> 20 & 1)) >> 20;
    return value != value
               ? 0x7f
               : sign | (size < 0x1p-6F ? subnormal : normal);  // NOLINT(misc-redundant-expression)
  };
  return encode(low) | encode(high) << 8;
#endif
}

// kFrom is the dtype that becomes float8, or kUint8 if bytes are copied.
template <DType kFrom>
__global__ void __launch_bounds__(kThreads)
    packed_kernel(const __grid_constant__ Pending<Params> pending) {
  constexpr bool kCopies = kFrom == DType::kUint8;
  constexpr int64_t kPieceBytes = kFrom == DType::kFloat32 ? 2 * kPackBytes : kPackBytes;
  let_next_kernel_start();
  // A short call is over in a microsecond, so all that needs no memory is done before the wait.
  const Params& p = pending.before_waiting();
  const bool is_spare = whole_grid().thread() >= p.items;
  const int item = is_spare ? 0 : static_cast<int>(whole_grid().thread());
  const int token = p.by_row_pieces.quotient(item);
  const int piece = item - token * p.by_row_pieces.value();
  const IntegerCell slot_cell(p.slots, token);
  char* from[2];
  char* first_slot[2];
  bool has_piece[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    has_piece[i] = piece < static_cast<int>(p.sides[i].pieces);
    const int64_t column = has_piece[i] ? piece : 0;
    from[i] = p.sides[i].rows.at(token) + column * kPieceBytes;
    first_slot[i] = p.sides[i].cache.data + column * (kCopies ? kPackBytes : kPackReals);
  }
  work_out_now(slot_cell.address(), from[0], from[1], first_slot[0], first_slot[1]);
  pending.prefetch();
  pending.wait();
  if (is_spare) return;

  const RowNumber slot = slot_cell.read();
  RealPack packs[2] = {};
  float scales[2] = {1, 1};
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (has_piece[i]) packs[i] = RealPack::read(kFrom, from[i]);
    if (!kCopies && p.sides[i].scale != nullptr) scales[i] = __ldg(p.sides[i].scale);
  }
  const bool is_stored = slot.is_below(p.slot_count) & (slot.low != p.reserved_row);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    uint64_t offset = slot.offset(p.sides[i].cache.steps[0]);
#ifdef __CUDA_ARCH__
    asm volatile("" : "+l"(offset));  // So that it is worked out while the slot is being checked.
#endif
    if (!(is_stored & has_piece[i])) continue;
    char* to = first_slot[i] + offset;
    if constexpr (kCopies) {
      packs[i].write(kFrom, to);
    } else {
      const float factor = 1 / scales[i];
      float values[kPackReals];
      packs[i].unpack(kFrom, values);
      const auto pair = [&](int at) -> uint32_t {
        return to_float8_pair(values[at] * factor, values[at + 1] * factor);
      };
      element_at<uint2>(to) = make_uint2(pair(0) | pair(2) << 16, pair(4) | pair(6) << 16);
    }
  }
  if (!is_stored) p.flag_if_past_end(slot.value());
}

__global__ void __launch_bounds__(kThreads)
    strided_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  for (int64_t item = team.thread(); item < p.items; item += team.threads()) {
    const int64_t token = item / p.row_pieces;
    const int64_t column = item % p.row_pieces;
    const int64_t slot = p.slots[token];
    p.flag_if_past_end(slot);
    if (slot == p.reserved || !in_range(slot, p.slot_count)) continue;
    for (const Side& side : p.sides) {
      if (column >= side.pieces) continue;
      char* from = side.rows.at(token, column);
      char* to = side.cache.at(slot, column);
      if (p.narrows) {
        element_at<uint8_t>(to) = to_float8_pair(read_real(p.dtype, from) * side.factor(), 0);
      } else {
        copy_element(to, from, p.element_bytes);
      }
    }
  }
}

}  // namespace

LaunchInfo kv_store(const KvStoreArgs& args, const LaunchOptions& options) {
  check(args);
  const DType dtype = args.k.dtype;
  const int64_t pack_elements = args.narrows() ? kPackReals : kPackBytes / element_bytes(dtype);
  const int64_t tokens = args.k.shape[0];
  const int64_t width = std::max(args.k.shape[1], args.v.shape[1]);
  const bool has_packs =
      std::ranges::all_of(
          std::array{&args.k, &args.v, &args.k_cache, &args.v_cache},
          [&](const Tensor* tensor) { return has_aligned_runs(*tensor, pack_elements); }) &&
      has_near_rows(args.k_cache) && has_near_rows(args.v_cache) && width > 0 &&
      saturating_multiply(std::max<int64_t>(tokens, 1), width / pack_elements) <= kInt32Max;
  const std::string_view variant =
      choose_variant(options.variant, {{"packed", has_packs}, {"strided"}});
  const bool is_packed = variant == "packed";
  const int64_t piece_elements = is_packed ? pack_elements : 1;
  const int64_t row_pieces = std::max<int64_t>(width / piece_elements, 1);
  const int64_t slots = args.k_cache.shape[0];
  const int64_t reserved = args.reserved_skip_index;
  const Params params{
      .sides = {Side::of(args.k, args.k_cache, args.k_scale, piece_elements),
                Side::of(args.v, args.v_cache, args.v_scale, piece_elements)},
      .slots = IntegerList::of(args.indices),
      .slot_count = slots,
      .reserved = reserved,
      .reserved_row = static_cast<uint32_t>(reserved >= 0 ? std::min(reserved, slots) : slots),
      .row_pieces = row_pieces,
      .by_row_pieces = Divisor(is_packed ? static_cast<int>(row_pieces) : 1),
      .items = saturating_multiply(tokens, row_pieces),
      .dtype = dtype,
      .element_bytes = static_cast<int>(element_bytes(dtype)),
      .narrows = args.narrows(),
      .status = data_or_null<int32_t>(args.status)};
  const CurrentDevice device(args.k.device);
  if (!is_packed) {
    Kernel<Params>{strided_kernel, kThreads}.launch_over(params.items, device, options.stream,
                                                         params);
  } else if (tokens > 0) {
    const auto kernel = !args.narrows()             ? packed_kernel<DType::kUint8>
                        : dtype == DType::kFloat16  ? packed_kernel<DType::kFloat16>
                        : dtype == DType::kBfloat16 ? packed_kernel<DType::kBfloat16>
                                                    : packed_kernel<DType::kFloat32>;
    const int threads = threads_to_spread(params.items, kThreads, device);
    Kernel<Params>{kernel, threads}.launch(ceil_div(params.items, threads), options.stream, params);
  }
  return {variant};
}

}  // namespace kvassay
