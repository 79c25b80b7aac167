// An attention call's tensors and sizes, as every variant takes them. A call is packed, with each
// sequence's keys in a range of one tensor, or paged. Only a paged call has windows, a softcap,
// descales, sinks or qv.
#pragma once

#include <algorithm>
#include <cmath>

#include "optimized/attention/heads.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/strided.cuh"
#include "optimized/device/thread.cuh"

namespace kvassay {

struct AttentionVarlenArgs;
struct AttentionPagedArgs;

// An input with a row for each request. Its data is null if the call lacks it.
template <class T>
struct RequestTable {
  __device__ const T* address(int64_t request, int64_t column) const {
    return data + request * row_stride + column * column_stride;
  }
  __device__ T at(int64_t request, int64_t column) const { return __ldg(address(request, column)); }

  const T* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

struct Paging {
  Strided<int32_t> lengths = {};     // Null data in a packed call.
  RequestTable<int32_t> table = {};  // Without it, a request's number is that of its only page.
  int64_t page_size = 1;
  int64_t pages = 0;
  int64_t queries_each = 0;  // Of a request, if the call has no boundaries for them.
};

// A sequence's queries and keys, as the tensors on the device give them. They may be anything.
// The keys of a paged call are numbered from 0 within each request.
template <class Integer>
struct SequenceBounds {
  __device__ bool are_bad(Integer query_count, Integer most_keys) const {
    return first_query < 0 || end_query < first_query || query_count < end_query || first_key < 0 ||
           end_key < first_key || most_keys < end_key;
  }

  Integer first_query;
  Integer end_query;
  Integer first_key;
  Integer end_key;
};

// What turns one request's products into scores, and its averages into results, for one K/V head.
struct Descales {
  float products = 1;
  float values = 1;
};

struct AttentionProblem {
  static constexpr int64_t kNoWindow = -1;

  // `args` must have passed their rules, and have at least one sequence.
  static AttentionProblem of(const AttentionVarlenArgs& args);
  static AttentionProblem of(const AttentionPagedArgs& args);

  __host__ __device__ bool is_paged() const { return paging.lengths.data != nullptr; }

  __device__ SequenceBounds<int64_t> packed_bounds(int64_t sequence) const {
    return {query_bounds[sequence], query_bounds[sequence + 1], key_bounds[sequence],
            key_bounds[sequence + 1]};
  }
  __device__ SequenceBounds<int64_t> bounds(int64_t sequence) const {
    if (!is_paged()) return packed_bounds(sequence);
    const int64_t keys = paging.lengths[sequence];
    if (query_bounds.data == nullptr)
      return {sequence * paging.queries_each, (sequence + 1) * paging.queries_each, 0, keys};
    return {query_bounds[sequence], query_bounds[sequence + 1], 0, keys};
  }

  // The page in a column of a request's table. It is not yet checked.
  __device__ int64_t listed_page(int64_t request, int64_t column) const {
    return paging.table.data == nullptr ? request : paging.table.at(request, column);
  }
  // Whether the cache has the page. If not, that is bad data.
  __device__ bool accepts_page(int64_t page) const {
    if (in_range(page, paging.pages)) return true;
    flag_bad_data(status);
    return false;
  }

  __device__ Descales descales(int64_t request, int64_t kv_head) const {
    const auto factor = [&](const RequestTable<float>& table) {
      return table.data == nullptr ? 1.0F : table.at(request, kv_head);
    };
    return {factor(q_descale) * factor(k_descale), factor(v_descale)};
  }
  __device__ float sink(int64_t head) const {
    return sinks.data == nullptr ? -INFINITY : sinks.load_one(head * sinks.head_stride);
  }

  Heads q;  // With only_qv, q and k have a size of 0.
  Heads k;
  Heads v;
  Heads out;
  LogSums lse;               // Null data if it is not wanted.
  IntegerList query_bounds;  // Each [batch + 1]. They may differ from the copies that were checked.
  IntegerList key_bounds = {};
  int64_t batch;
  int64_t query_count;
  int64_t key_count;  // Of all sequences. For a paged call it is the most that they could have.
  int64_t most_keys;  // That one sequence could have.
  int64_t kv_heads;
  int64_t group;
  double scale;
  bool causal;  // A query sees no key more than `window_right` after its own position.
  int32_t* status;

  Paging paging = {};
  int64_t window_left = kNoWindow;
  int64_t window_right = 0;
  double softcap = 0;
  Heads qv = {};  // Its size is 0 if the call lacks it.
  Heads sinks = {};
  RequestTable<float> q_descale = {};
  RequestTable<float> k_descale = {};
  RequestTable<float> v_descale = {};
  bool is_invariant = false;
};

void launch_tiled_attention(const AttentionProblem& problem, const CurrentDevice& device,
                            cudaStream_t stream);

}  // namespace kvassay
