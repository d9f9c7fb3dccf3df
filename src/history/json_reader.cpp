#include "history/json_reader.h"

#include <istream>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"

namespace kingpost {
namespace {

class JsonBuilder final : public nlohmann::json_sax<Json> {
 public:
  JsonBuilder(Json& root, bool outline) : root_(root), outline_(outline) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(true); }
  bool start_array(std::size_t /*size*/) override { return open(false); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (is_keeping()) open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool parse_error(std::size_t /*place*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    const std::string_view words = error.what();
    reject("it is not JSON:{}", words.substr(words.find(']') + 1));
  }

 private:
  /// An object is put together at its end, since one that grows copies all that it holds.
  struct Container {
    bool is_object = false;
    bool keeps = false;
    std::vector<std::string> keys{};
    Json::array_t values{};
  };

  bool is_keeping() const { return open_.empty() || open_.back().keeps; }

  bool add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (is_keeping()) {
      open_.back().values.push_back(std::move(value));
    }
    return true;
  }

  bool open(bool is_object) {
    // Copying a value recurses, so depth is limited. Our own files nest seven deep.
    constexpr std::size_t deepest = 32;
    if (open_.size() > deepest) reject("it nests more than {} levels deep", deepest);
    if (outline_ && open_.empty() && !is_object) reject("it is not an object");
    open_.push_back({is_object, !outline_ || (is_keeping() && is_object && open_.size() < 2)});
    return true;
  }

  bool close() {
    Container closed = std::move(open_.back());
    open_.pop_back();
    if (!closed.is_object) return add(std::move(closed.values));
    Json::object_t fields;
    fields.reserve(closed.keys.size());
    for (std::size_t i = 0; i < closed.keys.size(); ++i) {
      fields.emplace_back(std::move(closed.keys[i]), std::move(closed.values[i]));
    }
    return add(std::move(fields));
  }

  Json& root_;
  bool outline_;
  std::vector<Container> open_;
};

Json build_json(std::istream& stream, bool outline) {
  Json root;
  JsonBuilder builder(root, outline);
  Json::sax_parse(stream, &builder);
  return root;
}

}  // namespace

Json read_json(std::istream& stream) { return build_json(stream, false); }

Json read_json_outline(std::istream& stream) { return build_json(stream, true); }

}  // namespace kingpost
