// The counter-based generator behind every drawn input.
#pragma once

#include <cstdint>

namespace kingpost {

/// SplitMix64's output for the state `key` + (`index` + 1) steps.
inline std::uint64_t derive_key(std::uint64_t key, std::uint64_t index) {
  std::uint64_t z = key + (index + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

/// MurmurHash3's 32-bit finaliser.
inline std::uint32_t scramble(std::uint32_t x) {
  x = (x ^ (x >> 16)) * 0x85ebca6bU;
  x = (x ^ (x >> 13)) * 0xc2b2ae35U;
  return x ^ (x >> 16);
}

inline std::uint32_t random_word(std::uint64_t key, std::uint32_t counter) {
  return scramble(scramble(counter + static_cast<std::uint32_t>(key)) ^
                  static_cast<std::uint32_t>(key >> 32));
}

}  // namespace kingpost
