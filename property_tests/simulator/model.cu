// Compiled twice: against the emulator and against CUDA.
#include "property_tests/simulator/model.h"

#include <algorithm>
#include <utility>

#include "guard/guard.h"
#include "guard/memory.h"
#include "harness/backends/device/captured_graph.h"
#include "optimized/canary/hash.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/thread.cuh"

#ifdef KVASSAY_EMULATOR
#include "emulator/runtime/emulator.h"
#endif

namespace kvassay::simulation {
namespace {

struct ForwardParams {
  uint64_t* kv;  // [2 * layers, slots, slot_words]
  int64_t planes;
  int64_t slots;
  int64_t slot_words;
  const int64_t* mapping;  // Null for the full pool.
  int64_t* tokens;         // Each [count].
  int64_t* positions;
  const int64_t* token_slots;
  int64_t count;
  const int64_t* pass_number;
  bool is_last_pool;
};

// A token's KV differs from pass to pass, as rounding makes it in a real model. The last launch
// overwrites its inputs, as some models do.
__global__ void forward_kernel(const __grid_constant__ Pending<ForwardParams> pending) {
  const ForwardParams& p = pending.wait();
  for (int64_t i = threadIdx.x; i < p.count; i += blockDim.x) {
    const int64_t slot = p.mapping != nullptr ? p.mapping[p.token_slots[i]] : p.token_slots[i];
    uint64_t bits = next_chain_hash(*p.pass_number, p.tokens[i], p.positions[i]);
    for (int64_t plane = 0; plane < p.planes && slot > 0; ++plane) {
      uint64_t* row = p.kv + (plane * p.slots + slot) * p.slot_words;
      for (int64_t word = 0; word < p.slot_words; ++word) row[word] = bits = splitmix(bits + 1);
    }
    if (p.is_last_pool) p.tokens[i] = p.positions[i] = -1;
  }
}

__global__ void flip_kernel(const __grid_constant__ Pending<uint8_t*> pending) {
  *pending.wait() ^= 0xFF;
}

// The target or the draft.
struct Network {
  std::vector<Tensor> pools;  // By group.
  std::optional<Guard> guard = {};
  std::unique_ptr<harness::CapturedGraph> decode_graph = {};
  int64_t passes = 0;  // In this step.
};

class DeviceModel : public Model {
 public:
  DeviceModel(const Scenario& scenario, const Tables& tables)
      : scenario_(scenario),
        tables_(tables),
        list_length_(std::max(scenario.max_tokens(), scenario.slots())),
        table_(memory_.tensor(DType::kInt32, {scenario.max_requests + 1, scenario.context})),
        mapping_(memory_.tensor(DType::kInt64, {scenario.slots()})),
        lists_(memory_.tensor(DType::kInt64, {kLists, list_length_})) {
    add_network(false);
    if (scenario.draft_tokens > 0) add_network(true);
    check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    cudaStream_t stream = nullptr;
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    stream_ = {stream, cudaStreamDestroy};
  }

  void record_tokens(int64_t row, int64_t start, std::span<const int64_t> tokens) override {
    if (!scenario_.checks_tokens) return;
    // A row that is used again at once must not be named twice in one call.
    if (std::ranges::count(news_.rows, row) > 0) send_tokens();
    news_.rows.push_back(row);
    news_.prefixes.push_back(start);
    news_.extends.push_back(std::ssize(tokens));
    news_.tokens.insert(news_.tokens.end(), tokens.begin(), tokens.end());
  }

  void forward(const Pass& given) override {
    if (!news_.rows.empty()) send_tokens();
    Network& network = networks_[given.is_draft ? 1 : 0];
    const bool is_decode = given.tokens.size() == given.rows.size();
    const bool is_replayed = is_decode && scenario_.uses_graphs;
    const Pass pass = is_replayed ? padded(given) : given;
    upload_tables();
    upload(kPassNumber, {++pass_number_});
    GuardBatch batch{upload(kRows, pass.rows), upload(kTokens, pass.tokens),
                     upload(kPositions, pass.positions), upload(kSlots, pass.slots)};
    if (is_replayed || !is_decode || pass.prefixes != pass.positions) {
      batch.prefix_lens = upload(kPrefixes, pass.prefixes);
      batch.extend_seq_lens = upload(kExtends, pass.extends);
    }
    if (scenario_.checks_inputs)
      batch.expected_input_tokens = upload(kExpected, pass.expected_tokens);

    ++network.passes;
    if (!is_replayed) return launch(network, batch);
    if (!network.decode_graph)
      network.decode_graph =
          std::make_unique<harness::CapturedGraph>(stream(), [&] { launch(network, batch); });
    network.decode_graph->replay(stream());
  }

  void sweep(const CachedTokens& cached) override {
    upload_tables();
    const GuardCache cache{upload(kSlots, cached.slots), upload(kPositions, cached.positions),
                           upload(kPrefixes, cached.previous_slots)};
    for (Network& network : networks_) network.guard->sweep(cache, stream(), cached.ends_pass);
  }

  void flip(const Site& site, int64_t slot) override {
    const int64_t row = (site.half * scenario_.layers + site.layer) * scenario_.slots() + slot;
    Kernel<uint8_t*>{flip_kernel, 1}.launch(
        1, stream(),
        networks_[0].pools[site.group].as<uint8_t>() + row * scenario_.slot_bytes + site.byte);
  }

  std::optional<Alarm> end_step(bool is_last) override {
    check_cuda(cudaStreamSynchronize(stream()), "cudaStreamSynchronize");
    try {
      for (Network& network : networks_) {
        network.guard->poll(stream(), std::exchange(network.passes, 0));
        if (is_last) network.guard->flush(stream());
      }
    } catch (const GuardAlarm& raised) {
      Alarm alarm{raised.what()};
      for (const GuardViolation& row : raised.violations())
        alarm.rows.push_back({row.launch_tag, row.reasons});
      return alarm;
    }
#ifdef KVASSAY_EMULATOR
    // Only a fault makes a step write slots that it reads.
    const std::vector<emulator::Race> races = emulator::take_races();
    if (!races.empty() && scenario_.fault == Fault::kNone)
      return Alarm{"a race: " + races.front().describe()};
#endif
    return std::nullopt;
  }

  int64_t protected_tokens() const override {
    int64_t count = 0;
    for (const Network& network : networks_) count += network.guard->stats().protected_tokens;
    return count;
  }

 private:
  enum List : uint8_t {
    kRows,
    kPrefixes,
    kExtends,
    kTokens,
    kPositions,
    kSlots,
    kExpected,
    kPassNumber,
    kLists
  };

  cudaStream_t stream() const { return stream_.get(); }

  GuardGroup add_pool(Network& network) {
    const Scenario& s = scenario_;
    const Tensor pool = network.pools.emplace_back(
        memory_.tensor(DType::kUint8, {2 * s.layers, s.slots(), s.slot_bytes}));
    GuardGroup group{.slots = s.slots()};
    for (int64_t plane = 0; plane < (s.hashes_v ? 2 : 1) * s.layers; ++plane) {
      const Tensor pages =
          Tensor::contiguous(pool.as<uint8_t>() + plane * pool.strides[0], DType::kUint8,
                             {s.pages(), s.page_size, s.slot_bytes});
      (plane < s.layers ? group.k_layers : group.v_layers).push_back({pages, s.page_size});
    }
    return group;
  }

  void add_network(bool is_draft) {
    const Scenario& s = scenario_;
    Network& network = networks_.emplace_back();
    GuardConfig config{.mode = GuardMode::kRaise,
                       .req_to_token = table_,
                       .groups = {add_pool(network)},
                       .write_req_capacity = s.max_requests,
                       .write_entry_capacity = s.max_tokens(),
                       .real_kv_hash_mode = s.hash_mode,
                       .hashed_layers = s.hashed_layers,
                       .check_tokens = s.checks_tokens,
                       .check_positions = s.checks_positions,
                       .same_step_verdict = s.same_step_verdict,

                       .log = [](GuardLogLevel, std::string_view) {}};
    config.groups[0].token_offset = is_draft ? 1 : 0;
    if (s.window > 0 && !is_draft) {
      GuardGroup& group = config.groups.emplace_back(add_pool(network));
      group.window = s.window;
      group.full_to_swa_index_mapping = mapping_;
    }
    network.guard.emplace(std::move(config));
  }

  template <class T>
  void copy(void* to, const std::vector<T>& values) const {
    check_cuda(cudaMemcpyAsync(to, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice,
                               stream()),
               "cudaMemcpyAsync");
  }

  int64_t* list(List which) const { return lists_.as<int64_t>() + which * list_length_; }

  Tensor upload(List which, const Integers& values) const {
    if (!values.empty()) copy(list(which), values);
    return Tensor::contiguous(list(which), DType::kInt64, {std::ssize(values)});
  }

  void upload_tables() const {
    copy(table_.data, tables_.req_to_token);
    if (scenario_.window > 0) copy(mapping_.data, tables_.full_to_swa);
  }

  void send_tokens() {
    const Pass news = std::exchange(news_, {});
    GuardTokens tokens{upload(kRows, news.rows), upload(kPrefixes, news.prefixes),
                       upload(kTokens, news.tokens)};
    if (news.tokens.size() != news.rows.size()) tokens.lens = upload(kExtends, news.extends);
    for (Network& network : networks_) network.guard->record_tokens(tokens, stream());
  }

  // To the graph's size, with row 0 and slot 0.
  Pass padded(Pass pass) const {
    for (Integers* values : {&pass.rows, &pass.prefixes, &pass.tokens, &pass.positions, &pass.slots,
                             &pass.expected_tokens})
      values->resize(scenario_.max_requests);
    pass.extends.resize(scenario_.max_requests, 1);
    return pass;
  }

  void launch(Network& network, const GuardBatch& batch) const {
    network.guard->before_forward(batch, stream());
    for (size_t group = 0; group < network.pools.size(); ++group) {
      Kernel<ForwardParams>{forward_kernel, kWarpSize}.launch(
          1, stream(),
          {network.pools[group].as<uint64_t>(), 2 * scenario_.layers, scenario_.slots(),
           scenario_.slot_bytes / 8, group == 1 ? mapping_.as<const int64_t>() : nullptr,
           list(kTokens), list(kPositions), list(kSlots), batch.input_ids.shape[0],
           list(kPassNumber), group + 1 == network.pools.size()});
    }
    network.guard->after_forward(stream());
  }

  const Scenario& scenario_;
  const Tables& tables_;
  int64_t list_length_;
  guard::Memory memory_{Device::cuda()};
  Tensor table_;
  Tensor mapping_;
  Tensor lists_;
  std::shared_ptr<std::remove_pointer_t<cudaStream_t>> stream_;
  std::vector<Network> networks_;
  Pass news_;  // Tokens that the guards have yet to be told.
  int64_t pass_number_ = 0;
};

}  // namespace

std::unique_ptr<Model> make_model(const Scenario& scenario, const Tables& tables,
                                  [[maybe_unused]] uint64_t schedule_seed) {
#ifdef KVASSAY_EMULATOR
  emulator::configure({schedule_seed, static_cast<int>(1 + schedule_seed % 4)});
  emulator::take_races();
#endif
  return std::make_unique<DeviceModel>(scenario, tables);
}

}  // namespace kvassay::simulation
