#pragma once

namespace kingpost::cli {

constexpr int exit_ok = 0;
constexpr int exit_failed = 1;
constexpr int exit_bad_input = 2;
constexpr int exit_interrupted = 130;

}  // namespace kingpost::cli
