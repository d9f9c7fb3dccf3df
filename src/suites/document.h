// Finding JSON in text that may have a web page around it.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "suites/field.h"
#include "suites/text.h"

namespace kingpost {

struct Document {
  Field root;
  std::size_t line = 0;
};

struct FoundDocuments {
  std::vector<Document> documents;
  PassedOver passed_over;
};

/// Finds the JSON documents for which `wanted` is true. Throws, naming the line, if one is broken
/// or cut short, repeats a key or is over a limit, or if the text around one is a piece of it.
FoundDocuments find_documents(std::string_view text,
                              const std::function<bool(const Field&)>& wanted);

/// Parses text that is nothing but JSON, and known to be sound.
Field parse_document(std::string_view text);

}  // namespace kingpost
