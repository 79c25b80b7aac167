// Each type has CUDA's alignment, so that UBSan reports the accesses that a GPU would trap.
#pragma once

#define KVASSAY_EMULATOR_VECTORS(name, T, pair_alignment)                                      \
  struct alignas(pair_alignment) name##2 { T x, y; };                                          \
  struct name##3 { T x, y, z; };                                                               \
  struct alignas((pair_alignment) < 16 ? 2 * (pair_alignment) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                   \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                           \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

KVASSAY_EMULATOR_VECTORS(char, signed char, 2)
KVASSAY_EMULATOR_VECTORS(uchar, unsigned char, 2)
KVASSAY_EMULATOR_VECTORS(short, short, 4)
KVASSAY_EMULATOR_VECTORS(ushort, unsigned short, 4)
KVASSAY_EMULATOR_VECTORS(int, int, 8)
KVASSAY_EMULATOR_VECTORS(uint, unsigned, 8)
KVASSAY_EMULATOR_VECTORS(float, float, 8)
KVASSAY_EMULATOR_VECTORS(longlong, long long, 16)
KVASSAY_EMULATOR_VECTORS(ulonglong, unsigned long long, 16)
KVASSAY_EMULATOR_VECTORS(double, double, 16)
#undef KVASSAY_EMULATOR_VECTORS

struct dim3 {
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  unsigned x, y, z;
};
