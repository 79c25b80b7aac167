// A token's work is a list of items. The first ones each rotate a piece of one head of q or k, and
// the others each copy a piece of v, or of the part of k that is not rotated, into the pools.
#include <cmath>
#include <numbers>

#include "core/arithmetic.h"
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

// A piece is one pair of elements or one element to copy. In the packed kernel it is eight of
// those.
struct Params {
  __device__ void flag_if_past_end(int64_t slot) const {
    if (slot >= slot_count) flag_bad_data(status);
  }
  // A pair's angle at position 1, in whole turns.
  __device__ double turns_of(int64_t pair) const {
    return exp2(static_cast<double>(pair) * log2_ratio) * (std::numbers::inv_pi / 2);
  }

  Bytes<3> q;
  Bytes<3> k;
  Bytes<3> v;
  Bytes<3> k_pool;
  Bytes<3> v_pool;
  Bytes<2> table;
  IntegerList positions;  // [tokens]
  IntegerList slots;      // [tokens]; negative is not stored
  int64_t slot_count;
  int64_t table_rows;
  double log2_ratio;  // Of each pair's frequency to that of the pair before it.
  double ratio;
  int64_t heads;
  int64_t pairs;            // Of a head.
  int64_t rotation_pieces;  // Of a head.
  int64_t value_pieces;     // Of a head of v.
  int64_t copy_pieces;      // Those, and then the pieces of a head of k that are not rotated.
  int64_t rotations;        // A token's items that rotate.
  int64_t token_items;
  int64_t items;
  DType dtype;
  bool has_table;
  bool is_interleaved;
  int32_t* status;
  // Only for the packed kernel.
  Divisor by_token_items{1};
  Divisor by_rotation_pieces{1};
  Divisor by_copy_pieces{1};
};

// The whole turns are dropped in double precision, so a late position is as exact as an early one.
__device__ void cos_and_sin(double turns, float& cos, float& sin) {
  const float angle = static_cast<float>(turns - rint(turns)) * (2 * std::numbers::pi_v<float>);
#ifdef __CUDA_ARCH__
  __sincosf(angle, &sin, &cos);
#else
  sincosf(angle, &sin, &cos);
#endif
}

__device__ void rotate(float& first, float& second, float cos, float sin) {
  const float old_first = first;
  first = old_first * cos - second * sin;
  second = old_first * sin + second * cos;
}

// The rotations of four neighbouring pairs.
struct Quad {
  __device__ void read(const Params& p, const char* cosines) {
    spread(read_only<float4>(cosines), cos);
    spread(read_only<float4>(cosines + static_cast<int>(p.pairs) * sizeof(float)), sin);
  }
  __device__ void compute(const Params& p, double turns) {
#pragma unroll
    for (int i = 0; i < 4; ++i, turns *= p.ratio) cos_and_sin(turns, cos[i], sin[i]);
  }
  static __device__ void spread(float4 quad, float (&values)[4]) {
    values[0] = quad.x;
    values[1] = quad.y;
    values[2] = quad.z;
    values[3] = quad.w;
  }

  float cos[4];
  float sin[4];
};

// Where a packed kernel's angles come from. Computing them takes more registers, so that has a
// kernel of its own. A call that is larger than the L2 cache should not push the table out of it,
// so with kKeptTable the heads are marked to leave first.
enum class Angles : uint8_t { kComputed, kTable, kKeptTable };

// Unlike a plain load, these stay ahead of the checks.
template <Angles kAngles>
__device__ uint4 load_pack(char* address) {
  const uint4* pack = &element_at<uint4>(address);
  return kAngles == Angles::kKeptTable ? __ldcs(pack) : __ldcg(pack);
}

template <Angles kAngles>
__device__ void store_pack(char* address, uint4 pack) {
  if constexpr (kAngles == Angles::kKeptTable) {
    __stcs(&element_at<uint4>(address), pack);
  } else {
    element_at<uint4>(address) = pack;
  }
}

template <DType kDtype, bool kIsInterleaved>
__device__ void rotate(uint4 (&packs)[2], const Quad (&quads)[2]) {
  float values[2][kPackReals];
#pragma unroll
  for (int i = 0; i < 2; ++i) RealPack{packs[i], {}}.unpack(kDtype, values[i]);
#pragma unroll
  for (int i = 0; i < kPackReals; ++i) {
    float& first = kIsInterleaved ? values[i / 4][2 * (i % 4)] : values[0][i];
    float& second = kIsInterleaved ? values[i / 4][2 * (i % 4) + 1] : values[1][i];
    rotate(first, second, quads[i / 4].cos[i % 4], quads[i / 4].sin[i % 4]);
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) packs[i] = RealPack::of<kDtype>(values[i]).first;
}

// Takes one pack from each half of the rotated part of a head. With NeoX's pairs they are each
// other's partners.
template <DType kDtype, bool kIsInterleaved, Angles kAngles>
__device__ void rotate_packs(const Pending<Params>& pending, int token, int item, bool is_spare) {
  const Params& p = pending.before_waiting();
  const int pieces = p.by_rotation_pieces.value();
  const int head = p.by_rotation_pieces.quotient(item);
  const int piece = item - head * pieces;
  const int kv_head = head - static_cast<int>(p.heads);
  const int offsets[] = {piece * kPackBytes, (piece + pieces) * kPackBytes};
  const int pairs[] = {4 * (kIsInterleaved ? piece : 2 * piece),
                       4 * (kIsInterleaved ? piece + pieces : 2 * piece + 1)};
  char* row = kv_head < 0 ? p.q.at(token, head) : p.k.at(token, kv_head);
  char* first_slot = p.k_pool.at(0, max(kv_head, 0));
  const IntegerCell position_cell(p.positions, token);
  const IntegerCell slot_cell(p.slots, token);
  work_out_now(row + offsets[0], row + offsets[1], first_slot, position_cell.address(),
               slot_cell.address());
  pending.wait();
  if (is_spare) return;

  const RowNumber position = position_cell.read();
  const RowNumber slot = slot_cell.read();
  uint4 packs[] = {load_pack<kAngles>(row + offsets[0]), load_pack<kAngles>(row + offsets[1])};
  if (kAngles != Angles::kComputed && !position.is_below(p.table_rows))
    return flag_bad_data(p.status);
  Quad quads[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if constexpr (kAngles == Angles::kComputed) {
      quads[i].compute(p, static_cast<double>(position.value()) * p.turns_of(pairs[i]));
    } else {
      quads[i].read(p, p.table.data + position.offset(p.table.steps[0]) + pairs[i] * sizeof(float));
    }
  }

  rotate<kDtype, kIsInterleaved>(packs, quads);
  const bool is_stored = (kv_head >= 0) & slot.is_below(p.slot_count);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    store_pack<kAngles>(row + offsets[i], packs[i]);
    if (is_stored)
      store_pack<kAngles>(first_slot + slot.offset(p.k_pool.steps[0]) + offsets[i], packs[i]);
  }
}

// Every token has such items, so they alone flag a bad slot.
template <Angles kAngles>
__device__ void copy_pack(const Pending<Params>& pending, int token, int item, bool is_spare) {
  const Params& p = pending.before_waiting();
  const int head = p.by_copy_pieces.quotient(item);
  const int piece = item - head * p.by_copy_pieces.value();
  const int value_pieces = static_cast<int>(p.value_pieces);
  const bool is_value = piece < value_pieces;
  const int offset =
      (is_value ? piece : piece - value_pieces + 2 * p.by_rotation_pieces.value()) * kPackBytes;
  char* from = (is_value ? p.v.at(token, head) : p.k.at(token, head)) + offset;
  char* first_slot = (is_value ? p.v_pool.at(0, head) : p.k_pool.at(0, head)) + offset;
  const int64_t slot_bytes = is_value ? p.v_pool.steps[0] : p.k_pool.steps[0];
  const IntegerCell slot_cell(p.slots, token);
  work_out_now(from, first_slot, slot_cell.address());
  pending.wait();
  if (is_spare) return;

  const RowNumber slot = slot_cell.read();
  const uint4 pack = load_pack<kAngles>(from);
  if (!slot.is_below(p.slot_count)) return p.flag_if_past_end(slot.value());
  store_pack<kAngles>(first_slot + slot.offset(slot_bytes), pack);
}

template <DType kDtype, bool kIsInterleaved, Angles kAngles>
__global__ void __launch_bounds__(kThreads)
    packed_kernel(const __grid_constant__ Pending<Params> pending) {
  const int64_t thread = whole_grid().thread();
  let_next_kernel_start();
  // A short call is over in a microsecond, so all that needs no memory is done before the wait.
  if (kAngles != Angles::kKeptTable) pending.prefetch();
  const Params& p = pending.before_waiting();
  const bool is_spare = thread >= p.items;
  const int place = is_spare ? 0 : static_cast<int>(thread);
  const int token = p.by_token_items.quotient(place);
  const int item = place - token * p.by_token_items.value();
  const int rotations = static_cast<int>(p.rotations);
  if (item < rotations) {
    rotate_packs<kDtype, kIsInterleaved, kAngles>(pending, token, item, is_spare);
  } else {
    copy_pack<kAngles>(pending, token, item - rotations, is_spare);
  }
}

__device__ void rotate_pair(const Params& p, int64_t token, int64_t item, int64_t position,
                            int64_t slot) {
  const int64_t head = item / p.pairs;
  const int64_t pair = item % p.pairs;
  const int64_t kv_head = head - p.heads;
  float cos = 0;
  float sin = 0;
  if (p.has_table) {
    cos = read_only<float>(p.table.at(position, pair));
    sin = read_only<float>(p.table.at(position, p.pairs + pair));
  } else {
    cos_and_sin(static_cast<double>(position) * p.turns_of(pair), cos, sin);
  }
  const int64_t dims[] = {p.is_interleaved ? 2 * pair : pair,
                          p.is_interleaved ? 2 * pair + 1 : pair + p.pairs};
  const auto place = [&](int i) {
    return kv_head < 0 ? p.q.at(token, head, dims[i]) : p.k.at(token, kv_head, dims[i]);
  };
  float values[] = {read_real(p.dtype, place(0)), read_real(p.dtype, place(1))};
  rotate(values[0], values[1], cos, sin);
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    write_real(p.dtype, place(i), values[i]);
    if (kv_head >= 0 && slot >= 0)
      write_real(p.dtype, p.k_pool.at(slot, kv_head, dims[i]), values[i]);
  }
}

// A token's last item does nothing, so that one without heads is checked too.
__global__ void __launch_bounds__(kThreads)
    strided_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  for (int64_t thread = team.thread(); thread < p.items; thread += team.threads()) {
    const int64_t token = thread / p.token_items;
    const int64_t item = thread % p.token_items;
    const int64_t position = p.positions[token];
    const int64_t slot = in_range(p.slots[token], p.slot_count) ? p.slots[token] : -1;
    const bool has_angles = !p.has_table || in_range(position, p.table_rows);
    p.flag_if_past_end(p.slots[token]);
    if (!has_angles) flag_bad_data(p.status);
    if (!has_angles || item == p.token_items - 1) continue;
    if (item < p.rotations) {
      rotate_pair(p, token, item, position, slot);
    } else if (slot >= 0) {
      const int64_t head = (item - p.rotations) / p.copy_pieces;
      const int64_t piece = (item - p.rotations) % p.copy_pieces;
      const bool is_value = piece < p.value_pieces;
      const int64_t dim = is_value ? piece : piece - p.value_pieces + 2 * p.pairs;
      copy_element((is_value ? p.v_pool : p.k_pool).at(slot, head, dim),
                   (is_value ? p.v : p.k).at(token, head, dim), p.dtype == DType::kFloat32 ? 4 : 2);
    }
  }
}

Params params_of(const RopeStoreArgs& args, int64_t piece_elements) {
  const int64_t dim = args.q.shape[2];
  const int64_t pairs = args.rotated_dims() / 2;
  const double log2_ratio =
      -std::log2(args.rope_base.value_or(1)) / static_cast<double>(std::max<int64_t>(pairs, 1));
  Params p{.q = Bytes<3>::of(args.q),
           .k = Bytes<3>::of(args.k),
           .v = Bytes<3>::of(args.v),
           .k_pool = Bytes<3>::of(args.k_pool),
           .v_pool = Bytes<3>::of(args.v_pool),
           .table = args.cos_sin_cache ? Bytes<2>::of(*args.cos_sin_cache) : Bytes<2>{},
           .positions = IntegerList::of(args.positions),
           .slots = IntegerList::of(args.slots),
           .slot_count = args.k_pool.shape[0],
           .table_rows = args.cos_sin_cache ? args.cos_sin_cache->shape[0] : 0,
           .log2_ratio = log2_ratio,
           .ratio = std::exp2(log2_ratio),
           .heads = args.q.shape[1],
           .pairs = pairs,
           .rotation_pieces = pairs / piece_elements,
           .value_pieces = dim / piece_elements,
           .copy_pieces = saturating_multiply(dim - pairs, 2) / piece_elements,
           .dtype = args.q.dtype,
           .has_table = args.cos_sin_cache.has_value(),
           .is_interleaved = args.interleaved,
           .status = data_or_null<int32_t>(args.status)};
  p.rotations = saturating_multiply(saturating_add(p.heads, args.k.shape[1]), p.rotation_pieces);
  p.token_items = saturating_add(p.rotations, saturating_multiply(args.k.shape[1], p.copy_pieces));
  if (piece_elements == 1) p.token_items = saturating_add(p.token_items, 1);
  p.items = saturating_multiply(args.q.shape[0], p.token_items);
  return p;
}

bool has_packs(const RopeStoreArgs& args) {
  const auto is_packed = [](const Tensor* tensor) { return has_whole_packs(*tensor); };
  return args.q.dtype != DType::kFloat32 && !args.k.is_empty() && args.rotated_dims() > 0 &&
         args.rotated_dims() % (int64_t{2} * kPackReals) == 0 &&
         std::ranges::all_of(std::array{&args.q, &args.k, &args.v, &args.k_pool, &args.v_pool},
                             is_packed) &&
         has_near_rows(args.k_pool) && has_near_rows(args.v_pool) &&
         (!args.cos_sin_cache ||
          (has_whole_packs(*args.cos_sin_cache) && has_near_rows(*args.cos_sin_cache))) &&
         params_of(args, kPackReals).items <= kInt32Max;
}

template <Angles kAngles>
void launch_packed(const RopeStoreArgs& args, Params params, const CurrentDevice& device,
                   cudaStream_t stream) {
  using enum DType;
  params.by_token_items = Divisor(static_cast<int>(params.token_items));
  params.by_rotation_pieces = Divisor(static_cast<int>(params.rotation_pieces));
  params.by_copy_pieces = Divisor(static_cast<int>(params.copy_pieces));
  const auto kernel = args.q.dtype == kFloat16
                          ? (args.interleaved ? packed_kernel<kFloat16, true, kAngles>
                                              : packed_kernel<kFloat16, false, kAngles>)
                          : (args.interleaved ? packed_kernel<kBfloat16, true, kAngles>
                                              : packed_kernel<kBfloat16, false, kAngles>);
  const int threads = threads_to_spread(params.items, kThreads, device);
  Kernel<Params>{kernel, threads}.launch(ceil_div(params.items, threads), stream, params);
}

}  // namespace

LaunchInfo rope_store(const RopeStoreArgs& args, const LaunchOptions& options) {
  constexpr int64_t kMostCachedItems = (32 << 20) / (2 * kPackBytes);
  check(args);
  const bool fits = has_packs(args);
  const Params packed = params_of(args, kPackReals);
  const std::string_view variant = choose_variant(
      options.variant, {{"streamed", fits && packed.has_table, packed.items > kMostCachedItems},
                        {"packed", fits},
                        {"strided"}});
  const CurrentDevice device(args.q.device);
  if (variant == "packed" && packed.has_table) {
    launch_packed<Angles::kTable>(args, packed, device, options.stream);
  } else if (variant == "packed") {
    launch_packed<Angles::kComputed>(args, packed, device, options.stream);
  } else if (variant == "streamed") {
    launch_packed<Angles::kKeptTable>(args, packed, device, options.stream);
  } else {
    const Params params = params_of(args, 1);
    Kernel<Params>{strided_kernel, kThreads}.launch_over(params.items, device, options.stream,
                                                         params);
  }
  return {variant};
}

}  // namespace kvassay
