// The readers' corners, here so that the sanitizers see them.
#include <gtest/gtest.h>

#include "models/config.h"
#include "models/safetensors.h"
#include "models/tokenizer/tokenizer.h"
#include "support/errors.h"
#include "text/utf8.h"

namespace kingpost::llama {
namespace {

using ::testing::ElementsAre;
using testing::fails_with;

TEST(LlamaConfig, GivesTheFrequenciesOfLlama32) {
  const Config config = parse_config(R"({"model_type": "llama", "vocab_size": 128256,
      "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16,
      "num_attention_heads": 32, "num_key_value_heads": 8, "eos_token_id": [128001, 128008],
      "rope_theta": 500000.0, "rope_scaling": {"rope_type": "llama3", "factor": 32.0,
      "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}})",
                                     "config.json");
  EXPECT_THAT(config.end_tokens, ElementsAre(128001, 128008));
  EXPECT_EQ(rope_frequencies(config).at(0), 1);
  EXPECT_NEAR(rope_frequencies(config).at(31), 9.418307e-8, 1e-14);
}

TEST(LlamaConfig, DeepNestingIsAnErrorAndNoCrash) {
  const std::string deep = std::string(50'000, '[') + std::string(50'000, ']');
  EXPECT_THAT([&] { parse_config(R"({"model_type": )" + deep + "}", "f"); },
              fails_with("f: model_type: expected a string, not a list"));
}

std::string safetensors_file(const std::string& header, const std::string& data) {
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size());
  return length + header + data;
}

StoredTensors tensors_in(const std::string& file) {
  return read_safetensors(memory_source({file.data(), {DType::u8, {std::ssize(file)}}}), "f");
}

TEST(Safetensors, ATensorReadsItsOwnBytes) {
  const std::string file = safetensors_file(
      R"({"b": {"dtype": "BF16", "shape": [3], "data_offsets": [1, 7]}, "__metadata__": {},
          "a": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]}})",
      "0123456");
  const StoredTensors tensors = tensors_in(file);
  EXPECT_EQ(tensors.at("a").source, nullptr);
  std::string got(4, ' ');
  tensors.at("b").source->read(1, 2, got.data());
  EXPECT_EQ(got, "3456");
}

TEST(Safetensors, RefusesExtentsThatDoNotTileTheFile) {
  const auto with = [](const std::string& shape, const std::string& offsets) {
    const std::string file = safetensors_file(
        R"({"a": {"dtype": "F16", "shape": [1], "data_offsets": [0, 2]},
            "b": {"dtype": "F16", "shape": )" +
            shape + R"(, "data_offsets": )" + offsets + "}}",
        "0123");
    return [file] { tensors_in(file); };
  };
  EXPECT_THAT(with("[1]", "[1, 3]"), fails_with("'b' overlaps"));
  EXPECT_THAT(with("[1]", "[3, 5]"), fails_with("'b' has a gap"));
  EXPECT_THAT(with("[1]", "[4, 2]"), fails_with("a start, and then an end"));
  EXPECT_THAT(with("[-1]", "[2, 4]"), fails_with("b.shape[0]: expected a whole number"));
  EXPECT_THAT(with("[4294967296, 4294967296]", "[2, 2]"), fails_with("inconsistent"));
  EXPECT_THAT(with("[1, 1, 1, 1, 1, 1, 1, 1, 1]", "[2, 4]"), fails_with("too many axes"));
}

Tokenizer tokenizer_splitting_by(const std::string& pattern) {
  return {R"({"model": {"vocab": {"a": 0, "b": 1, "aa": 2, "aab": 7}, "merges": ["a a", "aa b"]},
      "decoder": {"type": "ByteLevel"},
      "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
          {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": ")" +
              pattern + R"("}}, {"type": "ByteLevel", "add_prefix_space": false}]}})",
          "f"};
}

TEST(Tokenizer, MergesLeftmostFirstAndDropsBytesWithNoToken) {
  const Tokenizer tokenizer = tokenizer_splitting_by("x");
  EXPECT_THAT(tokenizer.encode("aaabaxaczab"), ElementsAre(2, 0, 1, 0, 7));
  EXPECT_EQ(tokenizer.decode(std::vector<Token>{7, 5, -1, 99, 1}), "aabb");
}

TEST(Tokenizer, AHarmfulPatternIsAnErrorAndNoHang) {
  EXPECT_THAT([] { tokenizer_splitting_by(R"(\\p{Absent})"); },
              fails_with("pattern cannot be used"));
  EXPECT_THAT([] { tokenizer_splitting_by("(a|aa)+$").encode(std::string(80, 'a') + "b"); },
              fails_with("pattern failed on this text"));
}

TEST(Utf8Stream, GivesOnlyWholeCharacters) {
  Utf8Stream stream;
  EXPECT_EQ(stream.push("a\xF0\x9F"), "a");
  EXPECT_EQ(stream.push("\x99"), "");
  EXPECT_EQ(stream.push("\x82\xC3"), "\U0001F642");
  EXPECT_EQ(stream.push("z\xED\xA0\xC0"), "\uFFFDz\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(stream.push("\xE2\x82"), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.finish(), "");
}

}  // namespace
}  // namespace kingpost::llama
