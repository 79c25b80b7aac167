// The two consumers of an MLA call. The first scores a tile's first step, and every other one from
// there on. While one turns products into weights, the other has the tensor cores:
//
//   First    products 0   weights 0    sums 0                    sums 1   products 2
//   Second                products 1   sums 0 and weights 1      sums 1
//
// There is one running softmax, which each scorer hands on with its weights.
#pragma once

#include <cstring>

#include "optimized/attention/hopper/consumer.cuh"
#include "optimized/attention/hopper/latent_pipeline.cuh"

namespace kvassay::hopper {

template <DType kDtype, Shape kShape>
class LatentConsumer {
 public:
  __device__ explicit LatentConsumer(const ConsumerParts<kDtype, kShape>& parts) : parts_(parts) {}

  __device__ void run() {
    while (parts_.await_tile()) {
      const Tile& tile = parts_.begin_tile();
#pragma unroll
      for (float& sum : parts_.sums) sum = 0;
      parts_.group == 0 ? lead() : follow();
      parts_.close_tile(tile).store(parts_.sums);
    }
  }

 private:
  using Memory = Shared<kShape>;
  using Products = float[kShape.keys / 2];
  using Weights = uint32_t[kShape.keys / 4];

  struct Note {
    RowSoftmax<kDtype> softmax;
    float factors[kLaneRows];  // For the sums of the steps before.
  };
  static_assert(sizeof(Note) == Memory::kNotePacks * sizeof(uint4));

  // Gives false, and stays where it is, after the tile's last step.
  __device__ bool go_to_next_step() {
    if (parts_.start == 0) return false;
    parts_.start -= kShape.keys;
    return true;
  }

  __device__ void lead() {
    do {
      Products products;
      Weights weights;
      score<0>(products);
      const bool rescales = weigh<0>(products, weights);
      sum_own<0>(weights, rescales);
      if (!go_to_next_step()) return await_other<0>();
      start_other_sums<0>();
      finish_sums<1, 0>();
    } while (go_to_next_step());
  }

  __device__ void follow() {
    if (parts_.start == 0) parts_.release_queries();
    while (go_to_next_step()) {
      Products products;
      Weights weights;
      score<1>(products);
      start_other_sums<1>();
      const bool rescales = weigh<1>(products, weights);
      finish_sums<0, 1>();
      sum_own<1>(weights, rescales);
      if (!go_to_next_step()) return;
    }
    start_other_sums<1>();
    tell_other<1>();  // It has read the notes, which the next tile's first step replaces.
    finish_sums<0, 1>();
  }

  __device__ Panels panels_at(int stage, int panel) const {
    return Panels::at(shared_address(parts_.shared.k[stage][panel]), Memory::kKeyPanelBytes);
  }

  // Its own part of the stage was freed first, and so arrives first. A gathered part has only one
  // barrier.
  template <int kSelf>
  __device__ void score(Products& products) {
    const Panels q = Panels::at(shared_address(parts_.shared.q));
    const Panels k = Panels::at(shared_address(parts_.shared.k[kSelf]));
#pragma unroll
    for (float& product : products) product = 0;
    pin(products);
#pragma unroll
    for (int index = 0; index < Memory::kPanels; ++index) {
      const int panel = index < kHalfPanels ? panel_in_part(kSelf, index)
                                            : panel_in_part(1 - kSelf, index - kHalfPanels);
      const bool begins_part = index == 0 || index == kHalfPanels;
      if (begins_part || !parts_.gathers_keys) parts_.shared.filled[kSelf][panel].wait(parity_);
      if (begins_part && parts_.gathers_keys) publish_to_async_units();
      begin_products();
#pragma unroll
      for (int step = 0; step < kPanelColumns / kStepDepth; ++step) {
        const uint32_t offset = panel * Memory::kKeyPanelBytes + step * kStepDepth * 2;
        multiply<kDtype>(products, q.after(offset), k.after(offset), index + step > 0);
      }
    }
    end_products();
    parity_ ^= 1;
    await_products<0>();
    pin(products);
    sync_group(barrier_of(kSelf));  // No warp still reads the panel that the weights will replace.
    if (parts_.start < kShape.stages * kShape.keys) parts_.release_queries();
    parts_.shape_and_mask(products);
  }

  // Hands the weights to the other consumer too. Gives whether `factors_` must be applied.
  template <int kSelf>
  __device__ bool weigh(Products& products, Weights& weights) {
    const bool rescales = parts_.softmax.weigh(products, parts_.p.scale, factors_);
    pack_all<kDtype>(products, weights);
    store_in_panel(weights, shared_address(parts_.shared.k[kSelf][kRotaryPanel]));
    const Note note{parts_.softmax, {factors_[0], factors_[1]}};
    uint4 packs[Memory::kNotePacks];
    memcpy(packs, &note, sizeof(note));
#pragma unroll
    for (int i = 0; i < Memory::kNotePacks; ++i) own_note()[i] = packs[i];
    publish_to_async_units();
    tell_other<kSelf>();
    return rescales;
  }

  template <int kSelf>
  __device__ void sum_own(Weights& weights, bool rescales) {
    if (rescales) scale_rows(parts_.sums, factors_);
    const Panels values = panels_at(kSelf, first_panel_of(kSelf));
    pin(weights);
    pin(parts_.sums);
    begin_products();
#pragma unroll
    for (int step = 0; step < kShape.keys / kStepDepth; ++step) {
      multiply<kDtype>(parts_.sums, weights + 4 * step,
                       values.after(step * kStepDepth * kPanelRowBytes), true);
    }
    end_products();
    finish_sums<kSelf, kSelf>();
    pin(weights);
  }

  // Of the step that the other consumer scores.
  template <int kSelf>
  __device__ void start_other_sums() {
    await_other<kSelf>();
    uint4 packs[Memory::kNotePacks];
#pragma unroll
    for (int i = 0; i < Memory::kNotePacks; ++i) packs[i] = own_note()[i];
    Note note;
    memcpy(&note, packs, sizeof(note));
    parts_.softmax = note.softmax;
    if (__any_sync(kAllLanes, note.factors[0] != 1 || note.factors[1] != 1))
      scale_rows(parts_.sums, note.factors);

    const Panels weights = Panels::at(shared_address(parts_.shared.k[1 - kSelf][kRotaryPanel]));
    const Panels values = panels_at(1 - kSelf, first_panel_of(kSelf));
    pin(parts_.sums);
    begin_products();
#pragma unroll
    for (int step = 0; step < kShape.keys / kStepDepth; ++step) {
      add_product<kDtype>(parts_.sums, weights.after(step * kStepDepth * 2),
                          values.after(step * kStepDepth * kPanelRowBytes));
    }
    end_products();
  }

  template <int kStage, int kSelf>
  __device__ void finish_sums() {
    await_products<0>();
    pin(parts_.sums);
    if (lane_in_warp() == 0) parts_.shared.emptied[kStage][kSelf].arrive();
  }

  // The two tell each other strictly in turn.
  template <int kSelf>
  __device__ void tell_other() {
    parts_.shared.told[1 - kSelf].arrive();
  }
  template <int kSelf>
  __device__ void await_other() {
    parts_.shared.told[kSelf].wait(told_parity_);
    told_parity_ ^= 1;
  }

  __device__ uint4* own_note() const {
    return parts_.shared.notes[thread_in_block() % kGroupThreads];
  }

  ConsumerParts<kDtype, kShape> parts_;
  uint32_t parity_ = 0;  // Of its own stage.
  uint32_t told_parity_ = 0;
  float factors_[kLaneRows] = {};
};

}  // namespace kvassay::hopper
