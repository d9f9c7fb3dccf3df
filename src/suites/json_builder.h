// Builds a JSON value from a parser's events, in linear time and within limits.
#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "suites/workload.h"

namespace kingpost {

constexpr std::size_t max_json_depth = 64;
constexpr std::size_t max_json_keys = 10'000;       ///< In one object.
constexpr std::size_t max_json_values = 1'000'000;  ///< In one file.

/// After an event that returns false, `fault` says why, and the value is of no use.
class JsonBuilder {
 public:
  /// `values` counts those of the whole file.
  explicit JsonBuilder(std::size_t& values) : values_(values) {}

  bool scalar(Json value);
  bool open(Json::value_t kind);
  bool key(std::string name);
  void close();

  bool wants_key() const;
  const std::string& fault() const { return fault_; }
  Json take() { return std::move(root_); }

 private:
  /// An ordered object searches all its keys to add one, so it is made only when they are known.
  struct Level {
    bool is_object = false;
    std::vector<Json> values{};
    std::vector<std::string> keys{};
    std::set<std::string> seen{};
  };

  bool count_value();
  void place(Json value);

  std::size_t& values_;
  std::vector<Level> levels_;
  Json root_;
  std::string fault_;
};

}  // namespace kingpost
