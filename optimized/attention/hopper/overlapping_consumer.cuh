// The consumer for large heads, where too few fit a multiprocessor to keep its tensor cores busy.
//
// A step starts the products of the next keys, and the sums of the last keys' values. It turns the
// products into weights while the sums run, and while the other warpgroup has the tensor cores.
// The steps run on from one tile into the next, so the tensor cores do not rest in between.
#pragma once

#include "optimized/attention/hopper/consumer.cuh"

namespace kvassay::hopper {

template <DType kDtype, Shape kShape>
class OverlappingConsumer {
 public:
  __device__ explicit OverlappingConsumer(const ConsumerParts<kDtype, kShape>& parts)
      : parts_(parts) {}

  __device__ void run() {
    if (!parts_.await_tile()) return;
    if (kTakesTurns && parts_.group == 1) give_turn(barrier_of(0));
    const Tile* tile = &parts_.begin_tile();
    parts_.start_products(products_, keys_);
    weigh</*kIsFirst=*/true, /*kLeftRunning=*/0>();
    pack_all<kDtype>(products_, weights_);

    bool has_sums = false;
    while (true) {
      for (; parts_.start > 0; has_sums = true) {
        parts_.start -= kShape.keys;
        start_step(has_sums);
        const bool rescales = weigh();
        // All four warps must wait at the same instruction, whether or not they rescale.
        parts_.finish_sums(weights_, values_);
        if (rescales) scale_rows(parts_.sums, factors_);
        pack_all<kDtype>(products_, weights_);
      }
      if (!parts_.await_tile()) break;
      const Tile& next = parts_.begin_tile();
      start_step(has_sums);
      const auto results = parts_.close_tile(*tile);
      tile = &next;
      weigh</*kIsFirst=*/true>();
      parts_.finish_sums(weights_, values_);
      pack_all<kDtype>(products_, weights_);
      results.store(parts_.sums);
      has_sums = false;
    }
    parts_.start_sums(weights_, values_, has_sums);
    const auto results = parts_.close_tile(*tile);
    parts_.finish_sums(weights_, values_);
    results.store(parts_.sums);
  }

 private:
  static_assert(!kTakesFloat8<kDtype, kShape>);
  static constexpr bool kTakesTurns = kShape.consumers == 2;

  __device__ void start_step(bool has_sums) {
    pin(weights_);
    pin(parts_.sums);
    if (kTakesTurns) await_turn(barrier_of(parts_.group));
    parts_.start_products(products_, keys_);
    parts_.start_sums(weights_, values_, has_sums);
    if (kTakesTurns) give_turn(barrier_of(1 - parts_.group));
  }

  template <bool kIsFirst = false, int kLeftRunning = 1>
  __device__ bool weigh() {
    parts_.template finish_products<kLeftRunning>(products_, keys_);
    keys_.advance();
    const bool rescales = parts_.softmax.template weigh<kIsFirst>(products_, parts_.p.scale,
                                                                  factors_, parts_.least_keys());
    pin(products_);
    return rescales;
  }

  ConsumerParts<kDtype, kShape> parts_;
  Place<kShape.stages> keys_;
  Place<kShape.stages> values_;
  float factors_[kLaneRows] = {};
  float products_[kShape.keys / 2] = {};
  uint32_t weights_[kShape.keys / 4] = {};
};

}  // namespace kvassay::hopper
