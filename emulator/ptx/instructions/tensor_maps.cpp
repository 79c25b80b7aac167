// tensormap, with which a kernel makes or changes a tensor map.
#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/memory_modifiers.h"
#include "emulator/ptx/machine/tensor_map.h"

namespace kvassay::emulator::ptx {
namespace {

enum class Field : uint8_t {
  kExtent,
  kStride,
  kBox,
  kStep,
  kAddress,
  kRank,
  kType,
  kInterleave,
  kSwizzle,
  kFill
};

void replace_field(TensorMap& map, Field field, size_t axis, uint64_t value) {
  // By PTX's number for the type. The last two are tf32.
  constexpr std::array<uint8_t, 13> kElementBytes{1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};
  switch (field) {
    case Field::kExtent:
      return void(map.extents[axis] = value);
    case Field::kStride:
      return void(map.strides[axis] = value);
    case Field::kBox:
      return void(map.box[axis] = static_cast<uint32_t>(value));
    case Field::kStep:
      return void(map.steps[axis] = static_cast<uint8_t>(value));
    case Field::kAddress:
      return void(map.address = value);
    case Field::kRank:
      return void(map.axes = static_cast<uint8_t>(value + 1));
    case Field::kType:
      map.is_rounded = value + 2 >= kElementBytes.size();
      return void(map.element_bytes = value < kElementBytes.size() ? kElementBytes[value] : 0);
    case Field::kInterleave:
      return void(map.is_interleaved = value != 0);
    case Field::kSwizzle:
      return void(map.swizzle = static_cast<uint8_t>(value));
    case Field::kFill:
      return void(map.fills_with_nan = value != 0);
  }
}

Action replace_in_map(Form& form) {
  const auto field = static_cast<Field>(form.require_one_of(
      {"global_dim", "global_stride", "box_dim", "element_stride", "global_address", "rank",
       "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"}));
  form.ignore({"tile", "b1024"});
  const Space space = take_space(form);
  const bool has_axis = field <= Field::kStep;
  const uint64_t axis = has_axis ? form.integer(1) : 0;
  if (axis >= TensorMap::kMostAxes - (field == Field::kStride ? 1 : 0)) Form::refuse();
  return [=, address = form.address(0, space),
          value = form.input(has_axis ? 2 : 1, form.take_type())](Warp& warp, Mask active) {
    for_each_lane(active, [&](int lane) {
      const uint64_t place = address.in(warp.registers, lane);
      TensorMap map = TensorMap::read(warp, lane, space, place);
      replace_field(map, field, axis, warp.registers.get(value, lane));
      map.write(warp, lane, space, place);
    });
  };
}

}  // namespace

Action decode_tensor_map(Form& form) {
  if (!form.is({"tensormap"})) return {};
  if (form.take("replace")) return replace_in_map(form);
  if (!form.take("cp_fenceproxy")) Form::refuse();
  form.ignore_with_prefix("");
  form.gather_warp();
  return [to = form.address(0, Space::kGlobal), from = form.address(1, Space::kShared)](
             Warp& warp, Mask active) {
    const int lane = std::countr_zero(active);
    warp.note_sync(active);
    TensorMap::read(warp, lane, Space::kShared, from.in(warp.registers, lane))
        .write(warp, lane, Space::kGlobal, to.in(warp.registers, lane));
    warp.note_sync(active);
  };
}

}  // namespace kvassay::emulator::ptx
