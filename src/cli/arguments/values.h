// The values that flags take. Each function throws Error, naming `flag`, for a bad one.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kingpost::cli {

std::uint64_t parse_whole(std::string_view flag, std::string_view text, std::uint64_t least,
                          std::uint64_t most);
double parse_real(std::string_view flag, std::string_view text, double least, double most);
double parse_seconds(std::string_view flag, std::string_view text);
double parse_gflop(std::string_view flag, std::string_view text);
/// "5" or "5%".
double parse_percent(std::string_view flag, std::string_view text);
/// "512M", "1.5GiB". The unit is required, and is a power of 1024.
std::int64_t parse_size(std::string_view flag, std::string_view text);
/// "NAME=16,32". A value that is repeated counts once.
std::pair<std::string, std::vector<std::int64_t>> parse_sweep(std::string_view flag,
                                                              std::string_view text);

}  // namespace kingpost::cli
