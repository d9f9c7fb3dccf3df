// Builds a JSON value from a parser's events, in linear time and within limits.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "suites/workload.h"

namespace kingpost {

constexpr std::size_t max_json_depth = 64;
constexpr std::size_t max_json_keys = 10'000;       ///< In one object.
constexpr std::size_t max_json_values = 1'000'000;  ///< In one file.

enum class JsonScope : std::uint8_t {
  /// Within all three limits.
  limited,
  /// Only the depth is limited.
  whole,
  /// The same, but only the fields of the outermost object and of its objects are kept, with all
  /// below them left empty.
  outline,
};

/// After an event that returns false, `fault` says why, and the value is of no use.
class JsonBuilder {
 public:
  /// `values` is the number that the file had before this one.
  explicit JsonBuilder(JsonScope scope, std::size_t values = 0) : scope_(scope), values_(values) {}

  bool scalar(Json value);
  bool open(Json::value_t kind);
  bool key(std::string name);
  bool close();

  bool wants_key() const;
  std::size_t values() const { return values_; }
  const std::string& fault() const { return fault_; }
  Json take() { return std::move(root_); }

 private:
  /// An ordered object searches all its keys to add one, so it is made only when they are known.
  struct Level {
    bool is_object = false;
    bool keeps = true;
    std::vector<Json> values{};
    std::vector<std::string> keys{};
    std::set<std::string> seen{};
  };

  bool count_value();
  void place(Json value);

  JsonScope scope_;
  std::size_t values_;
  std::vector<Level> levels_;
  Json root_;
  std::string fault_;
};

/// Passes the events of the JSON parser to a builder. What to do with bad syntax is left open.
class JsonEvents : public Json::json_sax_t {
 public:
  explicit JsonEvents(JsonBuilder& builder) : builder_(builder) {}

  bool null() final { return builder_.scalar(nullptr); }
  bool boolean(bool value) final { return builder_.scalar(value); }
  bool number_integer(number_integer_t value) final { return builder_.scalar(value); }
  bool number_unsigned(number_unsigned_t value) final { return builder_.scalar(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) final {
    return builder_.scalar(value);
  }
  bool string(string_t& value) final { return builder_.scalar(value); }
  bool binary(binary_t& /*value*/) final { return false; }
  bool start_object(std::size_t /*size*/) final { return builder_.open(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) final { return builder_.open(Json::value_t::array); }
  bool end_object() final { return builder_.close(); }
  bool end_array() final { return builder_.close(); }
  bool key(string_t& name) final { return builder_.key(name); }

 private:
  JsonBuilder& builder_;
};

}  // namespace kingpost
