// A block norms one row. The packed kernels hold it in registers, so memory is read once and
// written once.
#include "core/arithmetic.h"
#include "optimized/device/divisor.cuh"
#include "optimized/device/elements.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/forward_ops.h"

namespace kvassay {
namespace {

constexpr int kStridedThreads = 256;

// The two ways in which a packed kernel holds a row. Loading the scale and the shift with x saves a
// wait, but leaves room for fewer rows at once.
struct Wide {
  static constexpr int kPacks = 3;  // Of a thread.
  static constexpr int kMostThreads = 512;
  static constexpr bool kLoadsFactorsEarly = true;
};
struct Packed {
  static constexpr int kPacks = 4;
  static constexpr int kMostThreads = 640;
  static constexpr bool kLoadsFactorsEarly = false;
};

// A tensor that is broadcast over x, as [batch, frame, dim].
struct Operand {
  // A tensor that is absent reads as `otherwise`.
  static Operand of(const std::optional<Tensor>& given, const Tensor& x, float otherwise = 0) {
    if (!given) return {.otherwise = otherwise};
    Tensor view = Tensor::contiguous(given->data, given->dtype, {1, 1, given->extents().back()});
    for (int dim = 0; dim < std::min(given->rank - 1, 2); ++dim) {
      view.shape[dim] = given->shape[dim];
      view.strides[dim] = given->strides[dim];
    }
    view.strides[2] = given->steps().back();
    const Bytes<3> bytes = Bytes<3>::of(view);
    const int64_t frame_tokens =
        std::max<int64_t>(x.shape[1] / std::max<int64_t>(view.shape[1], 1), 1);
    return {.bytes = bytes,
            .frame_tokens = frame_tokens,
            .by_frame_tokens = Divisor(static_cast<int>(std::min(frame_tokens, kInt32Max))),
            .dtype = view.dtype,
            .has_packs = bytes.steps[2] == 0 || has_aligned_runs(view, kPackReals)};
  }

  __host__ __device__ bool is_given() const { return bytes.data != nullptr; }
  __device__ char* at(int64_t batch, int64_t token, int64_t dim) const {
    return bytes.at(batch, token / frame_tokens, dim);
  }
  __device__ float one(int64_t batch, int64_t token, int64_t dim) const {
    return is_given() ? read_real(dtype, at(batch, token, dim)) : otherwise;
  }

  Bytes<3> bytes = {};
  int64_t frame_tokens = 1;
  Divisor by_frame_tokens{1};
  DType dtype = DType::kFloat32;
  bool has_packs = true;
  float otherwise = 0;
};

// An operand's row for one token, in the packed kernels. kKnown is its dtype, or kUnknown if that
// is told only at run time, and then the row may also be one number or absent.
constexpr DType kUnknown = DType::kBool;

template <DType kKnown>
struct Row {
  // The packs are counted from `first_pack`.
  __device__ Row(const Operand& operand, int batch, int token, int first_pack)
      : operand(operand),
        start(operand.bytes.at(batch, operand.by_frame_tokens.quotient(token)) +
              first_pack * pack_bytes()) {}

  __device__ int64_t pack_bytes() const {
    if (kKnown == kUnknown) return kPackReals * operand.bytes.steps[2];
    return (kKnown == DType::kFloat32 ? 2 : 1) * kPackBytes;
  }
  __device__ char* address(int pack) const { return start + pack * pack_bytes(); }
  __device__ RealPack fetch(int pack) const {
    if (kKnown != kUnknown) return RealPack::read(kKnown, address(pack));
    if (operand.bytes.steps[2] != 0) return RealPack::read(operand.dtype, address(pack));
    const float value = operand.is_given() ? read_real(operand.dtype, start) : operand.otherwise;
    return {make_uint4(__float_as_uint(value), 0, 0, 0), {}};
  }
  __device__ void unpack(const RealPack& fetched, float (&values)[kPackReals]) const {
    if (kKnown != kUnknown) return fetched.unpack(kKnown, values);
    if (operand.bytes.steps[2] != 0) return fetched.unpack(operand.dtype, values);
#pragma unroll
    for (float& value : values) value = __uint_as_float(fetched.first.x);
  }

  const Operand& operand;
  char* start;
};

struct Params {
  __host__ __device__ bool is_affine() const { return weight.is_given() || bias.is_given(); }

  Operand x;
  Operand residual;
  Operand gate;
  Operand weight;
  Operand bias;
  Operand scale;
  Operand shift;
  Operand out;
  Operand residual_out;
  int64_t tokens;
  Divisor by_tokens;  // Only for the packed kernels.
  int64_t rows;
  int64_t width;
  float per_element;  // 1 / width
  float eps;
  bool subtracts_mean;
};

// The sums of some values and of their squares.
struct alignas(8) Moments {
  __device__ void add(float value) {
    values += value;
    squares += value * value;
  }
  __device__ void add(Moments other) {
    values += other.values;
    squares += other.squares;
  }
  __device__ void add_across_lanes(int lanes) {
#pragma unroll
    for (int distance = 1; distance < lanes; distance *= 2) {
      add({__shfl_xor_sync(kAllLanes, values, distance),
           __shfl_xor_sync(kAllLanes, squares, distance)});
    }
  }

  float values;
  float squares;
};

// The same on every thread. Two calls in a row must use different memory `of_warps`.
template <int kMostThreads>
__device__ Moments block_moments(Moments own, Moments (&of_warps)[kWarpSize]) {
  constexpr int kWarpsALane = 4;
  constexpr int kLanes = kMostThreads <= 512 ? 4 : 8;
  own.add_across_lanes(kWarpSize);
  const int warps = static_cast<int>(blockDim.x) / kWarpSize;
  if (warps == 1) return own;
  if (lane_in_warp() == 0) of_warps[warp_in_block()] = own;
  __syncthreads();
  const int first = lane_in_warp() % kLanes * kWarpsALane;
  Moments all{};
#pragma unroll
  for (int i = 0; i < kWarpsALane; ++i)
    all.add(first + i < warps ? of_warps[first + i] : Moments{});
  all.add_across_lanes(kLanes);
  return all;
}

struct Norm {
  __device__ float of(float value) const { return (value - mean) * factor; }

  float mean;
  float factor;
};

// The whole block calls this. `moments_about` gives the moments of the thread's own values, after
// it has subtracted its argument from each.
template <int kMostThreads, class MomentsAbout>
__device__ Norm norm_of_row(const Params& p, const MomentsAbout& moments_about) {
  __shared__ Moments of_warps[2][kWarpSize];
  const Moments raw = block_moments<kMostThreads>(moments_about(0), of_warps[0]);
  const float mean = p.subtracts_mean ? raw.values * p.per_element : 0;
  const float mean_square = raw.squares * p.per_element;
  // The variance is the difference of these two, which is exact enough only if the mean is small.
  if (!(8 * mean * mean > mean_square)) return {mean, rsqrtf(mean_square - mean * mean + p.eps)};
  const Moments centred = block_moments<kMostThreads>(moments_about(mean), of_warps[1]);
  return {mean + centred.values * p.per_element, rsqrtf(centred.squares * p.per_element + p.eps)};
}

// One row, of which each warp holds a run of packs. kFactors is the dtype of the gate, weight,
// bias, scale and shift.
template <DType kDtype, DType kFactors, class Holding>
class HeldRow {
  static constexpr int kPacks = Holding::kPacks;
  static constexpr bool kLoadsFactorsEarly = Holding::kLoadsFactorsEarly;

 public:
  __device__ explicit HeldRow(const Params& p)
      : p_(p),
        batch_(p.by_tokens.quotient(block_in_grid())),
        token_(block_in_grid() - batch_ * p.by_tokens.value()) {
    work_out_now(x_.start, out_.start, scale_.start, shift_.start);
  }

  // With a residual the row is the rounded sum.
  __device__ void load(bool has_residual) {
    for_each_pack([&](int i, int pack) { packs_[i] = x_.fetch(pack); });
    if (has_residual) add_residual();
    if (kLoadsFactorsEarly) for_each_pack([&](int i, int pack) { fetch_factors(i, pack); });
  }

  __device__ Moments moments_about(float centre) const {
    Moments halves[2] = {};
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      float values[kPackReals];
      packs_[i].unpack(kDtype, values);
      const float own_centre = has_pack(i) ? centre : 0;  // The other packs hold zeros.
#pragma unroll
      for (int j = 0; j < kPackReals; ++j) halves[j % 2].add(values[j] - own_centre);
    }
    halves[0].add(halves[1]);
    return halves[0];
  }

  __device__ void store(Norm norm, bool is_affine) {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      const int pack = i * kWarpSize;
      if (!kLoadsFactorsEarly && has_pack(i)) fetch_factors(i, pack);
      float values[kPackReals];
      float factors[kPackReals];
      float terms[kPackReals];
      packs_[i].unpack(kDtype, values);
#pragma unroll
      for (float& value : values) value = norm.of(value);
      if (is_affine && has_pack(i)) apply_weight_and_bias(pack, values);
      scale_.unpack(scales_[i], factors);
      shift_.unpack(shifts_[i], terms);
#pragma unroll
      for (int j = 0; j < kPackReals; ++j) values[j] = values[j] * (1 + factors[j]) + terms[j];
      const RealPack result = RealPack::of<kDtype>(values);
      if (has_pack(i)) result.write(kDtype, out_.address(pack));
    }
  }

 private:
  // A thread that has no pack points at the row's start.
  template <DType kKnown>
  __device__ Row<kKnown> row_of(const Operand& operand) const {
    return {operand, batch_, token_, has_pack(0) ? first_pack_ : 0};
  }

  __device__ bool has_pack(int i) const {
    return first_pack_ + i * kWarpSize < static_cast<int>(p_.width) / kPackReals;
  }

  template <class Visit>
  __device__ void for_each_pack(Visit visit) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      if (has_pack(i)) visit(i, i * kWarpSize);
    }
  }

  __device__ void fetch_factors(int i, int pack) {
    scales_[i] = scale_.fetch(pack);
    shifts_[i] = shift_.fetch(pack);
  }

  __device__ void add_residual() {
    const auto residual = row_of<kDtype>(p_.residual);
    const auto gate = row_of<kFactors>(p_.gate);
    const auto total = row_of<kDtype>(p_.residual_out);
    RealPack residuals[kPacks] = {};
    for_each_pack([&](int i, int pack) { residuals[i] = residual.fetch(pack); });
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      float gates[kPackReals];
      float values[kPackReals];
      float sums[kPackReals];
      const RealPack fetched = has_pack(i) ? gate.fetch(i * kWarpSize) : RealPack{};
      gate.unpack(fetched, gates);
      packs_[i].unpack(kDtype, values);
      residuals[i].unpack(kDtype, sums);
#pragma unroll
      for (int j = 0; j < kPackReals; ++j) sums[j] += gates[j] * values[j];
      packs_[i] = RealPack::of<kDtype>(sums);
      if (has_pack(i)) packs_[i].write(kDtype, total.address(i * kWarpSize));
    }
  }

  __device__ void apply_weight_and_bias(int pack, float (&values)[kPackReals]) const {
    const Row<kFactors> weight(p_.weight, 0, 0, first_pack_);
    const Row<kFactors> bias(p_.bias, 0, 0, p_.bias.is_given() ? first_pack_ : 0);
    const RealPack fetched[] = {weight.fetch(pack),
                                p_.bias.is_given() ? bias.fetch(pack) : RealPack{}};
    float factors[kPackReals];
    float terms[kPackReals];
    weight.unpack(fetched[0], factors);
    bias.unpack(fetched[1], terms);
#pragma unroll
    for (int j = 0; j < kPackReals; ++j) values[j] = values[j] * factors[j] + terms[j];
  }

  const Params& p_;
  int batch_;
  int token_;
  int first_pack_ = warp_in_block() * kPacks * kWarpSize + lane_in_warp();
  Row<kDtype> x_ = row_of<kDtype>(p_.x);
  Row<kDtype> out_ = row_of<kDtype>(p_.out);
  Row<kFactors> scale_ = row_of<kFactors>(p_.scale);
  Row<kFactors> shift_ = row_of<kFactors>(p_.shift);
  RealPack packs_[kPacks] = {};
  RealPack scales_[kPacks] = {};
  RealPack shifts_[kPacks] = {};
};

// What a kernel does besides the norm, the scale and the shift. With kAny, the call tells.
enum class Extras : uint8_t { kNone, kResidual, kAny };

// The bound of 1024 threads keeps a kernel within 64 registers.
template <DType kDtype, DType kFactors, Extras kExtras, class Holding>
__global__ void __launch_bounds__(kExtras == Extras::kAny ? Holding::kMostThreads : 1024)
    packed_kernel(const __grid_constant__ Pending<Params> pending) {
  let_next_kernel_start();
  if (Holding::kLoadsFactorsEarly) pending.prefetch();
  HeldRow<kDtype, kFactors, Holding> row(pending.before_waiting());
  const Params& p = pending.wait();
  row.load(kExtras == Extras::kAny ? p.residual.is_given() : kExtras == Extras::kResidual);
  const Norm norm = norm_of_row<Holding::kMostThreads>(
      p, [&](float centre) { return row.moments_about(centre); });
  row.store(norm, kExtras == Extras::kAny && p.is_affine());
}

// A thread reads back only those sums that it has written itself.
__global__ void __launch_bounds__(kStridedThreads)
    strided_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Operand& input = p.residual.is_given() ? p.residual_out : p.x;
  for (int64_t row = block_in_grid(); row < p.rows; row += blocks_in_grid()) {
    const int64_t batch = row / p.tokens;
    const int64_t token = row % p.tokens;
    for (int64_t dim = thread_in_block(); p.residual.is_given() && dim < p.width;
         dim += blockDim.x) {
      write_real(p.x.dtype, p.residual_out.at(batch, token, dim),
                 p.residual.one(batch, token, dim) +
                     p.gate.one(batch, token, dim) * p.x.one(batch, token, dim));
    }
    const Norm norm = norm_of_row<kStridedThreads>(p, [&](float centre) {
      Moments moments{};
      for (int64_t dim = thread_in_block(); dim < p.width; dim += blockDim.x)
        moments.add(input.one(batch, token, dim) - centre);
      return moments;
    });
    for (int64_t dim = thread_in_block(); dim < p.width; dim += blockDim.x) {
      const float normed =
          norm.of(input.one(batch, token, dim)) * p.weight.one(0, 0, dim) + p.bias.one(0, 0, dim);
      write_real(p.x.dtype, p.out.at(batch, token, dim),
                 normed * (1 + p.scale.one(batch, token, dim)) + p.shift.one(batch, token, dim));
    }
    __syncthreads();  // The next row's sums go where this one's are.
  }
}

int whole_warps(int64_t threads) {
  return static_cast<int>(ceil_div(threads, kWarpSize)) * kWarpSize;
}

template <DType kDtype, class Holding>
auto packed_kernel_for(const Params& p) {
  const auto is_like_x = [](const Operand& operand) {
    return operand.dtype == kDtype && operand.bytes.steps[2] != 0;
  };
  [[maybe_unused]] const bool is_known =
      is_like_x(p.scale) && is_like_x(p.shift) && (!p.residual.is_given() || is_like_x(p.gate)) &&
      (!p.is_affine() || is_like_x(p.weight)) && (!p.bias.is_given() || is_like_x(p.bias));
  if constexpr (kDtype != DType::kFloat32) {
    if (is_known && p.is_affine()) return packed_kernel<kDtype, kDtype, Extras::kAny, Holding>;
    if (is_known) {
      return p.residual.is_given() ? packed_kernel<kDtype, kDtype, Extras::kResidual, Holding>
                                   : packed_kernel<kDtype, kDtype, Extras::kNone, Holding>;
    }
  }
  return packed_kernel<kDtype, kUnknown, Extras::kAny, Holding>;
}

template <class Holding>
void launch_packed(const Params& p, cudaStream_t stream) {
  using enum DType;
  const Kernel<Params> kernel{p.x.dtype == kFloat16    ? packed_kernel_for<kFloat16, Holding>(p)
                              : p.x.dtype == kBfloat16 ? packed_kernel_for<kBfloat16, Holding>(p)
                                                       : packed_kernel_for<kFloat32, Holding>(p),
                              whole_warps(ceil_div(p.width / kPackReals, Holding::kPacks))};
  kernel.launch(p.rows, stream, p);
}

}  // namespace

LaunchInfo norm_scale_shift(const NormScaleShiftArgs& args, const LaunchOptions& options) {
  constexpr int64_t kMostCachedElements = 8 << 20;
  check(args);
  const Tensor& x = args.x;
  const Params p{
      .x = Operand::of(x, x),
      .residual = Operand::of(args.residual, x),
      .gate = Operand::of(args.gate, x, 1),
      .weight = Operand::of(args.weight, x, 1),
      .bias = Operand::of(args.bias, x),
      .scale = Operand::of(args.scale, x),
      .shift = Operand::of(args.shift, x),
      .out = Operand::of(args.out, x),
      .residual_out = Operand::of(args.residual_out, x),
      .tokens = x.shape[1],
      .by_tokens = Divisor(static_cast<int>(std::clamp<int64_t>(x.shape[1], 1, kInt32Max))),
      .rows = x.is_empty() ? 0 : x.shape[0] * x.shape[1],
      .width = x.shape[2],
      .per_element = static_cast<float>(1 / static_cast<double>(std::max<int64_t>(x.shape[2], 1))),
      .eps = static_cast<float>(args.eps),
      .subtracts_mean = args.norm_type == NormType::kLayer};
  const auto is_like_x = [&](const Tensor& rows) {
    return rows.dtype == x.dtype && has_aligned_runs(rows, kPackReals);
  };
  const bool has_packs = std::ranges::all_of(std::array{x, args.residual.value_or(x), args.out,
                                                        args.residual_out.value_or(x)},
                                             is_like_x) &&
                         p.gate.has_packs && p.weight.has_packs && p.bias.has_packs &&
                         p.scale.has_packs && p.shift.has_packs && p.rows <= kInt32Max;
  const int64_t packs = p.width / kPackReals;
  const CurrentDevice device(x.device);
  const std::string_view variant = choose_variant(
      options.variant,
      {{"wide", has_packs && packs <= int64_t{Wide::kPacks} * Wide::kMostThreads,
        saturating_multiply(p.rows, p.width) <= kMostCachedElements},
       {"packed", has_packs && packs <= int64_t{Packed::kPacks} * Packed::kMostThreads},
       {"strided"}});
  if (p.rows == 0) return {variant};
  if (variant == "wide") {
    launch_packed<Wide>(p, options.stream);
  } else if (variant == "packed") {
    launch_packed<Packed>(p, options.stream);
  } else {
    const Kernel<Params> kernel{strided_kernel,
                                whole_warps(std::min<int64_t>(p.width, kStridedThreads))};
    kernel.launch(std::min(p.rows, kInt32Max), options.stream, p);
  }
  return {variant};
}

}  // namespace kvassay
