#include "suites/llama_case.h"

#include <array>
#include <cmath>
#include <filesystem>
#include <set>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "models/files.h"
#include "suites/text.h"
#include "suites/values.h"

namespace kingpost {
namespace {

using llama::Config;

constexpr std::array llama_sizes{
    std::pair{"vocabulary", &Config::vocabulary}, std::pair{"width", &Config::width},
    std::pair{"hidden", &Config::hidden},         std::pair{"layers", &Config::layers},
    std::pair{"heads", &Config::heads},           std::pair{"kv_heads", &Config::kv_heads},
    std::pair{"head_width", &Config::head_width}, std::pair{"context", &Config::context}};
constexpr std::array llama_reals{std::pair{"norm_eps", &Config::norm_eps},
                                 std::pair{"rope_theta", &Config::rope_theta},
                                 std::pair{"linear_scaling", &Config::linear_scaling}};
constexpr std::array llama_flags{std::pair{"tied", &Config::tied},
                                 std::pair{"attention_bias", &Config::attention_bias},
                                 std::pair{"mlp_bias", &Config::mlp_bias}};

struct NamedCoding {
  llama::Coding coding;
  Encoding encoding;
  std::string_view name;
};
constexpr std::array<NamedCoding, 3> codings{
    {{llama::Coding::mxfp4, Encoding::mxfp4_codes, "mxfp4"},
     {llama::Coding::int4, Encoding::int4_codes, "int4"},
     {llama::Coding::int8, Encoding::int8_codes, "int8"}}};

Config llama_3_2_1b() {
  return {.vocabulary = 128256,
          .width = 2048,
          .hidden = 8192,
          .layers = 16,
          .heads = 32,
          .kv_heads = 8,
          .head_width = 64,
          .context = 131072,
          .rope_theta = 500000,
          .llama3_scaling = llama::Llama3Scaling{.factor = 32},
          .tied = true};
}

void state_architecture(const Config& config, Attributes& values) {
  for (const auto& [name, member] : llama_sizes) values[name] = config.*member;
  for (const auto& [name, member] : llama_reals) values[name] = config.*member;
  for (const auto& [name, member] : llama_flags) values[name] = config.*member;
  const auto scaling = config.llama3_scaling.value_or(llama::Llama3Scaling{.factor = 1});
  values["rope_factor"] = scaling.factor;
  values["rope_low"] = scaling.low_frequency_factor;
  values["rope_high"] = scaling.high_frequency_factor;
  values["rope_context"] = scaling.original_context;
}

int64_t llama_size(const Attributes& values, const char* name, int64_t most = INT32_MAX) {
  const int64_t size = to_integer(values.at(name));
  if (size < 1 || size > most) reject("{} is {}, but must be from 1 to {}", name, size, most);
  return size;
}

double llama_real(const Attributes& values, const char* name) {
  const double real = to_number(values.at(name));
  if (!std::isnormal(real) || real < 0) reject("{} is {}, but must be above 0", name, real);
  return real;
}

Config read_architecture(const Attributes& values) {
  constexpr int64_t most_layers = 1024;
  Config config;
  for (const auto& [name, member] : llama_sizes) config.*member = llama_size(values, name);
  for (const auto& [name, member] : llama_reals) config.*member = llama_real(values, name);
  for (const auto& [name, member] : llama_flags) config.*member = std::get<bool>(values.at(name));
  config.layers = llama_size(values, "layers", most_layers);
  if (config.heads % config.kv_heads != 0) {
    reject("heads is {}, which is no multiple of kv_heads, {}", config.heads, config.kv_heads);
  }
  if (config.head_width % 2 != 0) reject("head_width is {}, but must be even", config.head_width);
  const llama::Llama3Scaling scaling{
      llama_real(values, "rope_factor"), llama_real(values, "rope_low"),
      llama_real(values, "rope_high"), llama_size(values, "rope_context")};
  if (scaling.high_frequency_factor <= scaling.low_frequency_factor) {
    reject("rope_high must be above rope_low");
  }
  if (scaling.factor != 1 && config.linear_scaling != 1) {
    reject("a model has one kind of RoPE scaling, so rope_factor or linear_scaling must be 1");
  }
  if (scaling.factor != 1) config.llama3_scaling = scaling;
  return config;
}

LlamaCase read_llama_case(const Attributes& values) {
  const auto word = [&](const char* name) { return to_word(values.at(name)); };
  LlamaCase llama{read_architecture(values),
                  llama_size(values, "prompt"),
                  llama_size(values, "tokens"),
                  llama::parse_weight_format(word("weights")),
                  llama::parse_cache_type(word("cache")),
                  dtype_named(word("dtype")),
                  static_cast<std::uint64_t>(to_integer(values.at("seed"))),
                  values.contains("folder") ? word("folder") : ""};
  if (!is_float(llama.dtype)) reject("dtype is {}, but must be f32, f16 or bf16", word("dtype"));
  if (llama.prompt + llama.tokens > llama.config.context) {
    reject("a prompt of {} and {} more tokens do not fit the model's context of {}", llama.prompt,
           llama.tokens, llama.config.context);
  }
  return llama;
}

void add_llama_weight(Workload& workload, Workload::Input weight, llama::WeightFormat format) {
  const Dims shape = weight.type.shape;
  const llama::Coding coding = llama::coding_of(format, {weight.name, shape});
  if (coding == llama::Coding::plain) return workload.inputs.push_back(std::move(weight));
  weight.type = {DType::u8, {shape[0], shape[1] * llama::bits_of(coding) / 8}};
  weight.recipe.encoding = std::ranges::find(codings, coding, &NamedCoding::coding)->encoding;
  workload.inputs.push_back(weight);
  weight.name += "_scales";
  weight.type = {llama::scale_type_of(coding), {shape[0], shape[1] / llama::coded_group}};
  weight.recipe.encoding =
      coding == llama::Coding::mxfp4 ? Encoding::mxfp4_scales : Encoding::int_scales;
  workload.inputs.push_back(weight);
}

/// `stored` is null for seeded weights.
Workload declare_llama(const Attributes& values, const llama::Weights* stored) {
  const LlamaCase llama = read_llama_case(values);
  const int64_t vocabulary = llama.config.vocabulary;
  Workload workload;
  workload.llama = values;
  workload.inputs.push_back(
      {"tokens",
       {DType::i32, {llama.prompt + llama.tokens}},
       {Distribution::uniform, static_cast<double>(vocabulary), 0, llama.seed}});
  for (Workload::Input& weight : seeded_llama_weights(llama)) {
    if (stored != nullptr) weight = {weight.name, stored->at(weight.name)->type(), {}, true};
    add_llama_weight(workload, std::move(weight), llama.weights);
  }
  workload.outputs.push_back({"logits", {DType::f32, {llama.tokens + 1, vocabulary}}});
  return workload;
}

/// FNV-1a of the middle of each tensor, so that the history tells other weights in the same folder
/// apart without reading gigabytes.
std::string fingerprint_of(const llama::Weights& weights) {
  constexpr int64_t sampled = 1024;
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const auto& [name, source] : weights) {
    const int64_t total = element_count(source->type().shape);
    const int64_t count = std::min(total, sampled);
    std::vector<std::uint8_t> bytes(count * element_size(source->type().dtype));
    source->read((total - count) / 2, count, bytes.data());
    for (const std::uint8_t byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  }
  return fmt::format("{:016x}", hash);
}

int64_t product_of(std::initializer_list<int64_t> factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) product = checked_mul(product, factor);
  return product;
}

int64_t sum_of(std::initializer_list<int64_t> terms) {
  int64_t sum = 0;
  for (const int64_t term : terms) sum = checked_add(sum, term);
  return sum;
}

}  // namespace

LlamaCase llama_case_of(const Workload& workload) { return read_llama_case(workload.llama); }

GraphTemplate llama_graph() {
  Attributes defaults{{"prompt", int64_t{2048}},
                      {"tokens", int64_t{40}},
                      {"dtype", std::string("bf16")},
                      {"weights", std::string("stored")},
                      {"cache", std::string("f32")}};
  state_architecture(llama_3_2_1b(), defaults);
  std::vector<GraphTemplate::Variable> variables;
  for (const auto& [name, value] : defaults) variables.push_back({name, value});
  return {"llama", variables, {}, [](const Attributes& values) {
            return declare_llama(values, nullptr);
          }};
}

void check_llama_options(const LlamaOptions& options) {
  if (!options.weights.empty()) llama::parse_weight_format(options.weights);
  if (!options.cache.empty()) llama::parse_cache_type(options.cache);
  if (!options.model.empty()) llama::open_model(options.model);
}

void finish_llama_case(Case& target, const LlamaOptions& options) {
  Attributes values = target.workload.llama;
  if (!options.weights.empty()) values["weights"] = options.weights;
  if (!options.cache.empty()) values["cache"] = options.cache;
  std::optional<llama::Model> model;
  if (!options.model.empty()) {
    model = llama::open_model(options.model);
    state_architecture(model->config, values);
    values["folder"] = std::filesystem::canonical(llama::model_folder(options.model)).string();
    values["fingerprint"] = fingerprint_of(model->weights);
  }
  target.workload = declare_llama(values, model ? &model->weights : nullptr);

  llama_cost(target.workload);  // An overflow must show now, and not in the middle of a run.
  const LlamaCase llama = llama_case_of(target.workload);
  target.metrics.push_back({first_token_metric, static_cast<double>(llama.prompt)});
  target.metrics.push_back({token_rate_metric, static_cast<double>(llama.tokens)});
  target.labels["weights"] = model ? llama.folder : "seeded";
  target.labels["provenance.weights"] = fmt::format(
      "{} in {}; {} layers of width {}",
      model ? "the weights of " + options.model : "seeded weights, not a trained model,",
      llama_weight_types(target.workload), llama.config.layers, llama.config.width);
}

std::vector<Workload::Input> seeded_llama_weights(const LlamaCase& llama) {
  std::vector<Workload::Input> weights;
  for (const auto& [name, shape] : llama::weight_shapes(llama.config)) {
    // Each product keeps the size of its input, so that every layer and every key matters.
    Recipe recipe{.scale = 1 / std::sqrt(static_cast<double>(shape[-1])),
                  .seed = llama.seed + weights.size() + 1};
    if (shape.rank() == 1) {
      recipe.scale = 0.1;
      recipe.offset = name.ends_with(".bias") ? 0 : 1;
    }
    weights.push_back({name, {llama.dtype, shape}, recipe, true});
  }
  return weights;
}

llama::Coding coding_of(const Workload::Input& weight) {
  const auto* coded = std::ranges::find(codings, weight.recipe.encoding, &NamedCoding::encoding);
  return coded == codings.end() ? llama::Coding::plain : coded->coding;
}

std::string llama_weight_types(const Workload& workload) {
  std::set<std::string> types;
  for (const Workload::Input& input : workload.inputs) {
    if (input.type.shape.rank() != 2) continue;
    const auto* coded = std::ranges::find(codings, input.recipe.encoding, &NamedCoding::encoding);
    if (coded != codings.end()) types.emplace(coded->name);
    if (input.recipe.encoding == Encoding::plain) types.emplace(dtype_name(input.type.dtype));
  }
  return join({types.begin(), types.end()}, "+");
}

LlamaCost llama_cost(const Workload& workload) {
  const LlamaCase llama = llama_case_of(workload);
  const Config& config = llama.config;
  const int64_t prompt = llama.prompt;
  const int64_t tokens = llama.tokens;
  LlamaCost cost;
  int64_t swept = 0;
  for (const Workload::Input& input : workload.inputs) {
    if (!input.constant) continue;
    cost.weight_bytes = checked_add(cost.weight_bytes, byte_size(input.type));
    // An embedding that is not the head is only looked up.
    if (config.tied || !input.name.starts_with("model.embed_tokens")) {
      swept += byte_size(input.type);
    }
  }
  const int64_t cached_token =
      product_of({2, config.layers, config.kv_heads, config.head_width, element_size(llama.cache)});
  cost.cache_bytes = checked_mul(cached_token, prompt + tokens);

  // The flops of one token in one layer: for its key and value, for the rest of the products, and
  // for each key that it attends to.
  const int64_t storing = product_of({4, config.width, config.kv_heads, config.head_width});
  const int64_t attending = product_of({4, config.heads, config.head_width});
  const int64_t rest =
      sum_of({checked_mul(attending, config.width), product_of({6, config.width, config.hidden})});
  const int64_t head = product_of({2, config.width, config.vocabulary});
  const int64_t logits = config.vocabulary * element_size(DType::f32);

  // The last layer needs only the keys and values of all but the prompt's last token.
  const int64_t full_layers = config.layers - 1;
  cost.prefill = {sum_of({product_of({config.layers, prompt, storing}),
                          checked_mul(full_layers * prompt + 1, rest),
                          product_of({full_layers, prompt * (prompt + 1) / 2, attending}),
                          checked_mul(prompt, attending), head}),
                  swept, sum_of({cached_token * prompt, logits})};
  const int64_t keys = prompt + (tokens + 1) / 2;
  cost.step = {
      sum_of({checked_mul(config.layers, sum_of({storing, rest, checked_mul(keys, attending)})),
              head}),
      sum_of({swept, cached_token * keys}), sum_of({cached_token, logits})};
  if (llama::rounds_activations(llama.weights)) {
    cost.prefill.int8_flops =
        cost.prefill.flops - (full_layers * (prompt * (prompt + 1) / 2) + prompt) * attending;
    cost.step.int8_flops = cost.step.flops - config.layers * keys * attending;
  }
  const auto in_all = [&](int64_t Cost::*part) {
    return checked_add(cost.prefill.*part, checked_mul(tokens, cost.step.*part));
  };
  cost.whole = {in_all(&Cost::flops), in_all(&Cost::bytes_read), in_all(&Cost::bytes_written), 0,
                in_all(&Cost::int8_flops)};
  checked_add(cost.whole.bytes_read, cost.whole.bytes_written);
  return cost;
}

}  // namespace kingpost
