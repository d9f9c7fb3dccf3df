// An operator's inputs and attributes, read from the text that `Description::signature` explains.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ops/op.h"

namespace kingpost {

struct InputRule {
  enum class Kind : std::uint8_t { floating, any, index, mask, boolean, u8, i32 };
  std::string_view name;
  Kind kind = Kind::floating;
  bool is_optional = false;
  /// It stands for one or more, and is the only one.
  bool is_variadic = false;
};

struct AttributeRule {
  /// `integers` takes one integer too.
  enum class Kind : std::uint8_t { flag, integer, integers, real, number, word, dtype };
  std::string_view name;
  Kind kind = Kind::integer;
  bool is_required = false;
  std::optional<Attribute> usual{};
};

struct Signature {
  /// The text must outlive it.
  explicit Signature(std::string_view text);

  /// With an entry for each optional input too. Throws if one is missing or of the wrong type.
  InputTypes checked_inputs(InputTypes given) const;
  /// With the defaults filled in. Throws if one is unknown, missing or of the wrong kind.
  Attributes checked_attributes(const Attributes& given) const;

  std::string input_name(std::size_t index) const;

  std::vector<InputRule> inputs;
  std::vector<AttributeRule> attributes;
};

/// As a signature spells them, and "float" for the inputs that it leaves bare.
std::string_view kind_name(InputRule::Kind kind);
std::string_view kind_name(AttributeRule::Kind kind);

/// The parts of `text` between the separators that no brackets enclose, without blanks around them.
std::vector<std::string_view> split_outside_brackets(std::string_view text, char separator);

/// `true`, `3`, `0.5`, `[1,2]` or a word.
Attribute parse_attribute(std::string_view text);

}  // namespace kingpost
