// cp.async.bulk, with and without a tensor map. A load has its data when its mbarrier's phase ends,
// and a store takes its data when it is waited for.
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/memory_modifiers.h"
#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/machine/tensor_map.h"

namespace kvassay::emulator::ptx {
namespace {

constexpr uint32_t kPieceBytes = 16;

// Of each piece, the first `bytes` lie inside the tensor.
struct Route {
  struct Leg {
    uint32_t shared;
    uint64_t global;
    uint32_t bytes;
  };

  std::vector<Leg> legs = {};
  bool fills_with_nan = false;
};

using Router = std::function<Route(Warp&, int lane)>;

Router route_of_bytes(Form& form, size_t shared_operand) {
  return [shared = form.address(shared_operand, Space::kShared),
          global = form.address(1 - shared_operand, Space::kGlobal),
          size = form.input(2, Type::bits_of(32))](Warp& warp, int lane) {
    const Registers& registers = warp.registers;
    const uint64_t bytes = registers.get(size, lane);
    if (bytes % kPieceBytes != 0 || bytes > kMaxSharedBytesOfHopper)
      warp.fault(lane, "a bulk copy of an invalid size", fmt::format("it has {} bytes", bytes));
    Route route;
    for (uint32_t at = 0; at < bytes; at += kPieceBytes)
      route.legs.push_back({static_cast<uint32_t>(shared.in(registers, lane)) + at,
                            global.in(registers, lane) + at, kPieceBytes});
    return route;
  };
}

TensorMap read_valid_map(Warp& warp, int lane, uint64_t address, size_t axes) {
  const TensorMap map = TensorMap::read(warp, lane, Space::kGeneric, address);
  if (const char* problem = map.axes != axes ? "its rank is not the copy's" : map.problem())
    warp.fault(lane, "an invalid tensor map", problem);
  if (const char* obstacle = map.obstacle()) throw NotSupported(obstacle);
  return map;
}

using Coordinates = std::array<int64_t, TensorMap::kMostAxes>;

Route route_of_box(const TensorMap& map, const Coordinates& corner, uint32_t shared) {
  const uint32_t row_bytes = map.box[0] * map.element_bytes;
  const uint32_t swizzle_bytes = kPieceBytes << map.swizzle;
  const auto width = static_cast<int64_t>(map.extents[0] * map.element_bytes);
  Route route{.fills_with_nan = map.fills_with_nan != 0};
  for (Coordinates within = {};; shared += std::max(row_bytes, swizzle_bytes)) {
    uint64_t row = map.address;
    bool is_inside = true;
    for (size_t axis = 1; axis < map.axes; ++axis) {
      const auto index = static_cast<uint64_t>(corner[axis] + within[axis]);
      is_inside &= index < map.extents[axis];
      row += index * map.strides[axis - 1];
    }
    for (uint32_t at = 0; at < row_bytes; at += kPieceBytes) {
      const int64_t byte = corner[0] * map.element_bytes + at;
      const int64_t inside =
          is_inside && byte >= 0 ? std::clamp<int64_t>(width - byte, 0, kPieceBytes) : 0;
      route.legs.push_back(
          {swizzled(shared + at, swizzle_bytes), row + byte, static_cast<uint32_t>(inside)});
    }
    size_t axis = 1;
    for (; axis < map.axes && ++within[axis] == map.box[axis]; ++axis) within[axis] = 0;
    if (axis == map.axes) return route;
  }
}

Router route_of_tensor(Form& form, size_t shared_operand) {
  const size_t axes = 1 + form.require_one_of({"1d", "2d", "3d", "4d", "5d"});
  form.ignore({"tile"});
  std::vector<Register> coordinates;
  for (const Operand& item : form.operand(1 - shared_operand).items)
    coordinates.push_back(form.input(item, Type::bits_of(32)));
  if (coordinates.size() != axes) Form::refuse();
  return [=, shared = form.address(shared_operand, Space::kShared),
          map_address = form.address(1 - shared_operand, Space::kGeneric)](Warp& warp, int lane) {
    constexpr uint32_t kBoxAlignment = 128;
    const Registers& registers = warp.registers;
    const TensorMap map = read_valid_map(warp, lane, map_address.in(registers, lane), axes);
    Coordinates corner = {};
    uint64_t bytes = map.element_bytes;
    for (size_t axis = 0; axis < axes; ++axis) {
      corner[axis] = static_cast<int32_t>(registers.get(coordinates[axis], lane));
      bytes *= map.box[axis];
    }
    const auto start = static_cast<uint32_t>(shared.in(registers, lane));
    if (bytes > kMaxSharedBytesOfHopper)
      warp.fault(lane, "an invalid tensor map", "its box is larger than shared memory");
    if (start % kBoxAlignment != 0 || corner[0] * map.element_bytes % kPieceBytes != 0) {
      warp.fault(lane, "a misaligned tensor copy",
                 "a box must start at a multiple of 128 bytes in shared memory, and of 16 bytes in "
                 "its row");
    }
    return route_of_box(map, corner, start);
  };
}

Action bulk_load(Form& form, Router router, size_t barrier_operand) {
  return [router = std::move(router), barrier = form.address(barrier_operand, Space::kShared)](
             Warp& warp, Mask active) {
    Accesses sources(warp, Space::kGlobal, kPieceBytes);
    Accesses destinations(warp, Space::kShared, kPieceBytes);
    Accesses barriers(warp, Space::kShared, sizeof(uint64_t));
    for_each_lane(active, [&](int lane) {
      // Each pair of these bytes is NaN in every float type.
      constexpr std::array kNotANumber{std::byte{0xF7}, std::byte{0x7F}};
      const Route route = router(warp, lane);
      BulkCopy copy;
      for (const auto& [shared, global, bytes] : route.legs) {
        auto& data = copy.pieces.emplace_back(shared).data;
        for (size_t i = bytes; route.fills_with_nan && i < data.size(); ++i)
          data[i] = kNotANumber[i % 2];
        if (bytes > 0) std::memcpy(data.data(), sources.read_part(lane, global, bytes), bytes);
        destinations.begin_copy(lane, shared);
      }
      barriers.barrier(lane, barrier.in(warp.registers, lane))
          .add_copy(warp.index(), std::move(copy));
    });
  };
}

// As an H100 does, it writes the whole of a piece in which a row ends.
void finish_store(Warp& warp, int lane, uint32_t pc, const Route& route) {
  Accesses sources(warp, Space::kShared, kPieceBytes);
  Accesses destinations(warp, Space::kGlobal, kPieceBytes);
  sources.blame(pc);
  destinations.blame(pc);
  for (const auto& [shared, global, bytes] : route.legs) {
    if (bytes > 0) destinations.write(lane, global, sources.read(lane, shared));
  }
}

// The source is read at the start too, since it must be ready by then.
Action bulk_store(Router router) {
  return [router = std::move(router)](Warp& warp, Mask active) {
    Accesses sources(warp, Space::kShared, kPieceBytes);
    for_each_lane(active, [&](int lane) {
      Route route = router(warp, lane);
      for (const Route::Leg& leg : route.legs) {
        if (leg.bytes > 0) sources.read_by_proxy(lane, leg.shared);
      }
      warp.bulk_stores[lane].add([&warp, lane, pc = warp.pc(), route = std::move(route)] {
        finish_store(warp, lane, pc, route);
      });
    });
  };
}

}  // namespace

Action decode_bulk_copy(Form& form) {
  if (!form.is({"cp"})) return {};
  if (!form.take("async") || !form.take("bulk")) Form::refuse();
  if (form.has("prefetch")) {
    form.ignore_with_prefix("");
    return do_nothing;
  }
  if (form.take("commit_group")) {
    return [](Warp& warp, Mask active) {
      for_each_lane(active, [&](int lane) { warp.bulk_stores[lane].commit(); });
    };
  }
  if (form.take("wait_group")) {
    form.ignore({"read"});
    return [count = form.integer(0)](Warp& warp, Mask active) {
      for_each_lane(active, [&](int lane) { warp.bulk_stores[lane].wait(count); });
    };
  }
  ignore_cache_hints(form);
  if (take_space(form) != Space::kShared || !form.take("global")) Form::refuse();
  const bool loads = form.require_one_of({"mbarrier::complete_tx::bytes", "bulk_group"}) == 0;
  form.kernel().reads_by_proxy |= !loads;
  const bool has_map = form.take("tensor");
  Router router = (has_map ? route_of_tensor : route_of_bytes)(form, loads ? 0 : 1);
  return loads ? bulk_load(form, std::move(router), has_map ? 2 : 3)
               : bulk_store(std::move(router));
}

}  // namespace kvassay::emulator::ptx
