// The GPU reads and writes the pinned pages itself. Neighbouring threads take neighbouring bytes of
// a host page, so that it crosses the bus in long bursts. The bus is the limit, so a few blocks are
// enough, and the rest of the card is left to the model.
#include "core/arithmetic.h"
#include "core/operand_rules.h"
#include "optimized/device/elements.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/strided.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/forward_ops.h"
#include "optimized/kv/kv_offloader.h"

namespace kvassay {
namespace {

constexpr int kThreads = 256;
constexpr int kMostBlocks = 64;
constexpr int kLayersInALaunch = 64;  // A kernel's parameters may take 4 KiB.

struct Params {
  Bytes<2> layers[kLayersInALaunch];
  Bytes<4> host;           // From the first of those layers on.
  IntegerList slots;       // [pages * page_size]
  IntegerList host_pages;  // [pages]; negative is skipped
  int64_t layer_count;
  int64_t slot_count;
  int64_t host_page_count;
  int64_t pages;
  int64_t page_size;
  int64_t row_pieces;  // Packs or elements.
  int64_t items;
  int element_bytes;
  bool is_to_host;
  int32_t* status;
};

template <bool kIsPacked>
__global__ void __launch_bounds__(kThreads)
    copy_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  for (int64_t item = team.thread(); item < p.items; item += team.threads()) {
    const int64_t piece = item % p.row_pieces;
    const int64_t row = item / p.row_pieces;
    const int64_t token = row % p.page_size;
    const int64_t layer = row / p.page_size % p.layer_count;
    const int64_t page = row / p.page_size / p.layer_count;
    const int64_t host_page = p.host_pages[page];
    const int64_t slot = p.slots[page * p.page_size + token];
    if (!in_range(host_page, p.host_page_count) || !in_range(slot, p.slot_count)) continue;
    char* on_host = kIsPacked ? p.host.at(host_page, layer, token) + piece * kPackBytes
                              : p.host.at(host_page, layer, token, piece);
    char* on_device =
        kIsPacked ? p.layers[layer].at(slot) + piece * kPackBytes : p.layers[layer].at(slot, piece);
    char* to = p.is_to_host ? on_host : on_device;
    char* from = p.is_to_host ? on_device : on_host;
    if constexpr (kIsPacked) {
      element_at<uint4>(to) = element_at<uint4>(from);
    } else {
      copy_element(to, from, p.element_bytes);
    }
  }
  for (int64_t token = team.thread(); token < p.pages * p.page_size; token += team.threads()) {
    const int64_t host_page = p.host_pages[token / p.page_size];
    if (host_page >= p.host_page_count ||
        (host_page >= 0 && !in_range(p.slots[token], p.slot_count)))
      flag_bad_data(p.status);
  }
}

// What follows from a call's layers and host pages, which must have been checked.
class Copier {
 public:
  explicit Copier(const KvOffloadArgs& args)
      : layers_(args.layers),
        has_packs_(has_whole_packs(args.host_pages) &&
                   std::ranges::all_of(layers_, has_whole_packs, &KvLayer::tensor)),
        host_(args.host_pages) {
    const CurrentDevice device(args.kv_indices.device);
    host_.data = device_address(host_);
    if (host_.data == nullptr && !host_.is_empty()) {
      throw std::invalid_argument(
          "kv_offload: host_pages must be pinned, with cudaMallocHost or cudaHostRegister");
    }
  }

  // `args` must have been checked too, but its layers are not used.
  LaunchInfo launch(const KvOffloadArgs& args, const LaunchOptions& options) const {
    const std::string_view variant =
        choose_variant(options.variant, {{"packed", has_packs_}, {"strided"}});
    if (layers_.empty() || args.whole_pages() == 0) return {variant};

    const CurrentDevice device(args.kv_indices.device);
    const int64_t bytes = element_bytes(host_.dtype);
    Params params{
        .host = Bytes<4>::of(host_),
        .slots = IntegerList::of(args.kv_indices),
        .host_pages = IntegerList::of(args.page_indices),
        .slot_count = layers_.front().tensor.shape[0],
        .host_page_count = host_.shape[0],
        .pages = args.whole_pages(),
        .page_size = host_.shape[2],
        .row_pieces = variant == "packed" ? host_.shape[3] / (kPackBytes / bytes) : host_.shape[3],
        .element_bytes = static_cast<int>(bytes),
        .is_to_host = args.direction == OffloadDirection::kToHost,
        .status = data_or_null<int32_t>(args.status)};
    const Kernel<Params> kernel{variant == "packed" ? copy_kernel<true> : copy_kernel<false>,
                                kThreads};
    const int64_t tokens = params.pages * params.page_size;
    for (int64_t first = 0; first < std::ssize(layers_); first += kLayersInALaunch) {
      params.layer_count = std::min<int64_t>(std::ssize(layers_) - first, kLayersInALaunch);
      for (int64_t i = 0; i < params.layer_count; ++i)
        params.layers[i] = Bytes<2>::of(layers_[first + i].tensor);
      params.host.data = host_.as<char>() + first * params.host.steps[1];
      params.items =
          saturating_multiply(saturating_multiply(tokens, params.layer_count), params.row_pieces);
      const int64_t most_blocks = std::min<int64_t>(kMostBlocks, device.multiprocessors());
      kernel.launch(std::min(ceil_div(std::max(params.items, tokens), kThreads), most_blocks),
                    options.stream, params);
    }
    return {variant};
  }

 private:
  std::span<const KvLayer> layers_;  // Those of the arguments that this was made from.
  bool has_packs_;
  Tensor host_;  // At the address that the GPU uses.
};

// A checked call that copies nothing.
KvOffloadArgs call_without_tokens(std::vector<KvLayer> layers, const Tensor& host_pages) {
  const Device device = layers.empty() ? Device::cuda() : layers.front().tensor.device;
  const Tensor none = Tensor::contiguous(nullptr, DType::kInt64, {0}, device);
  KvOffloadArgs args{.kv_indices = none,
                     .layers = std::move(layers),
                     .host_pages = host_pages,
                     .page_indices = none};
  check(args);
  return args;
}

}  // namespace

LaunchInfo kv_offload(const KvOffloadArgs& args, const LaunchOptions& options) {
  check(args);
  return Copier(args).launch(args, options);
}

struct KvOffloader::Cache {
  explicit Cache(KvOffloadArgs checked) : call(std::move(checked)), copier(call) {}

  KvOffloadArgs call;
  Copier copier;
};

KvOffloader::KvOffloader(std::vector<KvLayer> layers, const Tensor& host_pages)
    : cache_(std::make_shared<Cache>(call_without_tokens(std::move(layers), host_pages))) {}

LaunchInfo KvOffloader::copy(const Request& request, const LaunchOptions& options) const {
  // The layers are alike, so the rules need see only the first, unless the status lies in one.
  const std::vector<KvLayer>& layers = cache_->call.layers;
  const bool needs_all = layers.empty() || std::ranges::any_of(layers, [&](const KvLayer& layer) {
                           return request.status && plainly_overlap(*request.status, layer.tensor);
                         });
  KvOffloadArgs args{.kv_indices = request.kv_indices,
                     .layers = needs_all ? layers : std::vector{layers.front()},
                     .host_pages = cache_->call.host_pages,
                     .page_indices = request.page_indices,
                     .direction = request.direction,
                     .token_count = request.token_count,
                     .status = request.status};
  args.host_pages.shape[1] = std::ssize(args.layers);
  check(args);
  return cache_->copier.launch(args, options);
}

}  // namespace kvassay
