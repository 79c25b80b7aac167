// It looks up each request's slots one by one, and then attends to them as to a packed sequence.
#include "core/ops/attention_paged.h"

#include <algorithm>
#include <cmath>

#include "core/real.h"
#include "reference/attention_sequence.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {
namespace {

using Args = AttentionPagedArgs;
using Eigen::MatrixXd;

struct Request {
  int64_t index;
  int64_t first_query;
  int64_t queries;
  int64_t first_key;  // The first that any of its queries sees.
  int64_t length;
};

std::vector<Request> requests_of(const Args& args, const std::vector<int64_t>& bounds) {
  std::vector<Request> requests;
  for (const int64_t length : read_host_integers(args.cache_seqlens)) {
    const int64_t index = std::ssize(requests);
    const int64_t queries = bounds[index + 1] - bounds[index];
    const int64_t window = args.window_left;
    const int64_t first_position = length - queries;
    const int64_t hidden = window >= 0 && first_position > window ? first_position - window : 0;
    requests.push_back({index, bounds[index], queries, hidden, length});
  }
  return requests;
}

std::vector<int64_t> query_bounds(const Args& args) {
  if (args.cu_seqlens_q) return read_host_integers(*args.cu_seqlens_q);
  const int64_t batch = args.cache_seqlens.shape[0];
  std::vector<int64_t> bounds{0};
  while (std::ssize(bounds) <= batch) bounds.push_back(bounds.back() + args.out.shape[0] / batch);
  return bounds;
}

int64_t page_of(const Args& args, const Request& request, int64_t key) {
  if (!args.page_table) return request.index;
  return matrix<int32_t>(*args.page_table)(request.index, key / args.v_cache->shape[1]);
}

bool has_bad_length(const Args& args, const Request& request) {
  const int64_t columns = args.page_table ? args.page_table->shape[1] : 1;
  return request.length < 0 ||
         (request.length > 0 && (request.length - 1) / args.v_cache->shape[1] >= columns);
}

bool has_bad_page(const Args& args, const Request& request) {
  for (int64_t key = request.first_key; key < request.length; ++key) {
    if (!within(page_of(args, request, key), args.v_cache->shape[0])) return true;
  }
  return false;
}

MatrixXd load_from_cache(const Args& args, const Tensor& cache, const Request& request,
                         int64_t kv_head) {
  MatrixXd rows(request.length - request.first_key, cache.shape[3]);
  for (int64_t key = request.first_key; key < request.length; ++key) {
    const int64_t start = page_of(args, request, key) * cache.strides[0] +
                          key % cache.shape[1] * cache.strides[1] + kv_head * cache.strides[2];
    for (int64_t dim = 0; dim < rows.cols(); ++dim) {
      rows(key - request.first_key, dim) = load_real(
          cache.dtype, cache.as<std::byte>() + (start + dim) * element_bytes(cache.dtype));
    }
  }
  return rows;
}

MatrixXd side_by_side(const MatrixXd& left, const MatrixXd& right) {
  MatrixXd both(left.rows(), left.cols() + right.cols());
  both << left, right;
  return both;
}

// q . k + qv . v is the product of q and qv side by side with k and v side by side.
Eigen::VectorXd load_query(const Args& args, int64_t token, int64_t head) {
  const MatrixXd first = load_head(*queries_of(args), head, token, 1);
  if (!args.qv || args.only_qv) return first.transpose();
  return side_by_side(first, load_head(*args.qv, head, token, 1)).transpose();
}

KvHead load_kv_head(const Args& args, const Request& request, int64_t kv_head) {
  const auto descale = [&](const std::optional<Tensor>& table) -> std::optional<double> {
    if (!table) return std::nullopt;
    return matrix<float>(*table)(request.index, kv_head);
  };
  KvHead kv{.v = load_from_cache(args, *args.v_cache, request, kv_head),
            .q_descale = descale(args.q_descale),
            .k_descale = descale(args.k_descale),
            .v_descale = descale(args.v_descale)};
  kv.k = args.only_qv ? kv.v : load_from_cache(args, *args.k_cache, request, kv_head);
  if (args.qv && !args.only_qv) kv.k = side_by_side(kv.k, kv.v);
  return kv;
}

std::vector<double> load_sinks(const std::optional<Tensor>& sinks) {
  std::vector<double> values;
  for (int64_t head = 0; sinks && head < sinks->shape[0]; ++head) {
    const int64_t offset = head * sinks->strides[0] * element_bytes(sinks->dtype);
    values.push_back(load_real(sinks->dtype, sinks->as<std::byte>() + offset));
  }
  return values;
}

AttentionSequence sequence_of(const Args& args, const Request& request) {
  const int64_t kv_heads = args.v_cache->shape[2];
  return {
      .first_query = request.first_query,
      .queries = request.queries,
      .kv_heads = kv_heads,
      .group = args.out.shape[1] / kv_heads,
      .dtype = args.out.dtype,
      .scale = args.softmax_scale.value_or(1 / std::sqrt(static_cast<double>(product_depth(args)))),
      .load_query = [&args](int64_t token, int64_t head) { return load_query(args, token, head); },
      .load_kv_head = [&args,
                       request](int64_t kv_head) { return load_kv_head(args, request, kv_head); },
      .window_left = args.window_left,
      .window_right = args.causal ? 0 : args.window_right,
      .softcap = args.softcap.value_or(0),
      .sinks = load_sinks(args.sinks),
      .may_use_float16 =
          args.v_cache->dtype == DType::kFloat8E4m3fn && args.out.dtype != DType::kFloat32};
}

// A kernel must report bad data that a query needs, and may overlook the rest.
enum class BadData : uint8_t { kNone, kMayBeOverlooked, kMustBeReported };

BadData find_bad_data(const Args& args) {
  const std::vector<int64_t> bounds = query_bounds(args);
  if (bounds.front() < 0 || bounds.back() > args.out.shape[0] || !std::ranges::is_sorted(bounds))
    return BadData::kMayBeOverlooked;
  BadData found = BadData::kNone;
  for (const Request& request : requests_of(args, bounds)) {
    const bool is_bad = has_bad_length(args, request);
    if (request.queries > 0 && (is_bad || has_bad_page(args, request)))
      return BadData::kMustBeReported;
    if (is_bad) found = BadData::kMayBeOverlooked;
  }
  return found;
}

}  // namespace

bool has_bad_data(const AttentionPagedArgs& args) { return find_bad_data(args) != BadData::kNone; }

Outcome attention_paged(const AttentionPagedArgs& args) {
  check(args);
  if (const BadData bad_data = find_bad_data(args); bad_data != BadData::kNone) {
    return finish({.bad_data = true, .status_is_open = bad_data == BadData::kMayBeOverlooked},
                  args.status);
  }
  AttentionResults results(args.out, args.lse);
  for (const Request& request : requests_of(args, query_bounds(args)))
    attend(sequence_of(args, request), results);
  return results.finish();
}

}  // namespace kvassay::reference
