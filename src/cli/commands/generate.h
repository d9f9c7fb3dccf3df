// What `kingpost generate` asks for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kingpost::cli {

/// What is left empty takes the default of src/models.
struct GenerateRequest {
  std::string model{};
  std::optional<std::string> prompt{};
  std::string prompt_file{};
  std::optional<std::int64_t> max_tokens{};
  std::optional<double> temperature{};
  std::optional<std::int64_t> top_k{};
  std::optional<double> top_p{};
  std::optional<std::uint64_t> seed{};
  std::string weights{};
  std::string cache{};
};

}  // namespace kingpost::cli
