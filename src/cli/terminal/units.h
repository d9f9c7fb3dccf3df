// Quantities, written with about three significant digits.
#pragma once

#include <array>
#include <string>
#include <string_view>

namespace kingpost::cli {

/// "0.05", "1.23", "12.3", "1234".
std::string three_digits(double value);

/// "812 ns", "12.3 µs", "1.50 s".
std::string format_time(double ns);

/// An estimate, no more exact than it deserves: "8 s", "3 min", "1 h 20 min".
std::string format_wait(double seconds);

/// "77.3 GFLOP".
std::string format_flops(double flops);

/// 0.004 is "0.4%", and 0.45 is "45%".
std::string format_share(double share);

/// The longer side of an interval, as a share of its centre: "±1.2%".
std::string format_spread(double centre, const std::array<double, 2>& interval);

/// "2.1e-07", or "0".
std::string format_error(double error);

}  // namespace kingpost::cli
