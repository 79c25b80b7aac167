// Each type has CUDA's alignment, so that UBSan reports the accesses that a GPU would trap. UBSan
// does not check a trivial copy of a struct, so the copies are written out.
#pragma once

namespace kvassay::emulator {

// NOLINTBEGIN(bugprone-unhandled-self-assignment)
template <class T>
struct alignas(2 * sizeof(T)) Vector2 {
  Vector2() = default;
  constexpr Vector2(T x, T y) : x(x), y(y) {}
  constexpr Vector2(const Vector2& other) : x(other.x), y(other.y) {}
  constexpr Vector2& operator=(const Vector2& other) {
    x = other.x;
    y = other.y;
    return *this;
  }

  T x, y;
};

template <class T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) Vector4 {
  Vector4() = default;
  constexpr Vector4(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {}
  constexpr Vector4(const Vector4& other) : x(other.x), y(other.y), z(other.z), w(other.w) {}
  constexpr Vector4& operator=(const Vector4& other) {
    x = other.x;
    y = other.y;
    z = other.z;
    w = other.w;
    return *this;
  }

  T x, y, z, w;
};
// NOLINTEND(bugprone-unhandled-self-assignment)

}  // namespace kvassay::emulator

// clang-format off
#define KVASSAY_EMULATOR_VECTORS(name, T)                             \
  using name##2 = kvassay::emulator::Vector2<T>;                      \
  struct name##3 { T x, y, z; };                                      \
  using name##4 = kvassay::emulator::Vector4<T>;                      \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }          \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }  \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
// clang-format on

KVASSAY_EMULATOR_VECTORS(char, signed char)
KVASSAY_EMULATOR_VECTORS(uchar, unsigned char)
KVASSAY_EMULATOR_VECTORS(short, short)
KVASSAY_EMULATOR_VECTORS(ushort, unsigned short)
KVASSAY_EMULATOR_VECTORS(int, int)
KVASSAY_EMULATOR_VECTORS(uint, unsigned)
KVASSAY_EMULATOR_VECTORS(float, float)
KVASSAY_EMULATOR_VECTORS(longlong, long long)
KVASSAY_EMULATOR_VECTORS(ulonglong, unsigned long long)
KVASSAY_EMULATOR_VECTORS(double, double)
#undef KVASSAY_EMULATOR_VECTORS

struct dim3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};
