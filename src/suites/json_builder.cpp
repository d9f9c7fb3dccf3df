#include "suites/json_builder.h"

#include <fmt/core.h>

#include "suites/text.h"

namespace kingpost {

bool JsonBuilder::scalar(Json value) {
  place(std::move(value));
  return count_value();
}

bool JsonBuilder::open(Json::value_t kind) {
  const bool is_object = kind == Json::value_t::object;
  const bool in_outline =
      is_object && (levels_.empty() || (levels_.size() == 1 && levels_[0].keeps));
  levels_.push_back({is_object, scope_ != JsonScope::outline || in_outline});
  if (levels_.size() > max_json_depth) {
    fault_ = fmt::format("nesting is deeper than the limit of {} levels", max_json_depth);
  }
  return count_value();
}

bool JsonBuilder::key(std::string name) {
  Level& level = levels_.back();
  if (!level.keeps) return true;
  if (!level.seen.insert(name).second) {
    fault_ = fmt::format("the key {} is repeated in one object", excerpt(name));
  } else if (scope_ == JsonScope::limited && level.seen.size() > max_json_keys) {
    fault_ = fmt::format("an object is over the limit of {} keys", max_json_keys);
  }
  level.keys.push_back(std::move(name));
  return fault_.empty();
}

bool JsonBuilder::close() {
  Level level = std::move(levels_.back());
  levels_.pop_back();
  if (!level.is_object) {
    place(std::move(level.values));
    return true;
  }
  Json::object_t members;
  members.reserve(level.keys.size());
  for (std::size_t i = 0; i < level.keys.size(); ++i) {
    members.emplace_back(std::move(level.keys[i]), std::move(level.values[i]));
  }
  place(std::move(members));
  return true;
}

bool JsonBuilder::wants_key() const {
  return !levels_.empty() && levels_.back().is_object &&
         levels_.back().keys.size() == levels_.back().values.size();
}

bool JsonBuilder::count_value() {
  if (++values_ > max_json_values && scope_ == JsonScope::limited) {
    fault_ = fmt::format("the file is over the limit of {} values", max_json_values);
  }
  return fault_.empty();
}

void JsonBuilder::place(Json value) {
  if (levels_.empty()) {
    root_ = std::move(value);
  } else if (levels_.back().keeps) {
    levels_.back().values.push_back(std::move(value));
  }
}

}  // namespace kingpost
