// The classes behind kingpost.Llama, which lets one thread at a time use them.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <utility>

#include "base/shape.h"
#include "models/generation.h"
#include "python/bindings.h"
#include "python/interrupts.h"
#include "python/numpy.h"
#include "python/released_gil.h"

namespace kingpost::python {
namespace {

using llama::Generation;
using llama::TextModel;
using Tokens = std::vector<llama::Token>;
using WithoutGil = nb::call_guard<ReleasedGil>;

/// The checkpoints at which one call answers Ctrl-C.
struct Interruptible {
  InterruptWatch watch;
  llama::Checkpoints checkpoints{watch.checkpoint(), run_signal_handlers};
};

/// Python raises KeyboardInterrupt as a long call returns, which would lose its result. So a step
/// leaves its text here, for a second call to take.
struct Continuation : Generation {
  using Generation::Generation;

  bool advance() {
    const std::optional<std::string> piece = next(Interruptible().checkpoints);
    text += piece.value_or("");
    return piece.has_value();
  }

  std::string text;
};

void load_text_model(TextModel* self, const Context& context, const nb::bytes& folder,
                     const std::string& weights, nb::handle cache) {
  const llama::DecoderOptions options{.weights = llama::parse_weight_format(weights),
                                      .cache = to_dtype(cache, {"Llama", "cache"})};
  const std::string path(folder.c_str(), folder.size());
  const ReleasedGil released;
  Interruptible call;
  TextModel model(context, path, options);
  model.start(1, call.checkpoints);
  new (self) TextModel(std::move(model));
}

nb::object all_logits(TextModel& model, const Tokens& tokens) {
  model.check_prompt(tokens);
  const TensorType type{DType::f32, {std::ssize(tokens), model.config().vocabulary}};
  const Array logits = new_numpy_array(type, {"Llama.logits", "the result"});
  {
    const ReleasedGil released;
    Interruptible call;
    model.start(std::ssize(tokens), call.checkpoints)
        .feed(tokens, std::span(static_cast<float*>(logits.view.data), element_count(type.shape)),
              call.checkpoints);
  }
  return logits.result;
}

void bind_text_model(nb::module_& module) {
  nb::class_<TextModel>(module, "TextModel")
      .def("__init__", load_text_model)
      .def(
          "encode",
          [](const TextModel& self, const std::string& text, bool framed) {
            return self.tokenizer().encode(text, framed, run_signal_handlers);
          },
          WithoutGil())
      .def(
          "encode_prompt",
          [](const TextModel& self, const std::string& text) {
            return self.tokenizer().encode_prompt(text, self.config().context, run_signal_handlers);
          },
          WithoutGil())
      .def("decode", [](const TextModel& self, const Tokens& tokens,
                        bool special) { return self.tokenizer().decode(tokens, special); })
      .def("logits", all_logits);
}

void bind_generation(nb::module_& module) {
  nb::class_<Continuation>(module, "Generation")
      .def(
          "__init__",
          [](Continuation* self, std::shared_ptr<TextModel> model, Tokens prompt,
             std::optional<int64_t> max_tokens, std::optional<double> temperature,
             std::optional<int64_t> top_k, std::optional<double> top_p,
             std::optional<std::uint64_t> seed) {
            const ReleasedGil released;
            new (self) Continuation(std::move(model), std::move(prompt),
                                    {max_tokens, temperature, top_k, top_p, seed},
                                    Interruptible().checkpoints);
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
          nb::arg().none(), nb::arg().none())
      .def("advance", &Continuation::advance, WithoutGil())
      .def("take", [](Continuation& self) { return std::exchange(self.text, {}); })
      .def("tokens",
           [](const Continuation& self) {
             return Tokens(self.tokens().begin(), self.tokens().end());
           })
      .def("stop",
           [](const Continuation& self) {
             constexpr std::array names{"", "end_token", "max_tokens", "context"};
             return names.at(static_cast<std::size_t>(self.stop()));
           })
      .def("why_empty", &Generation::why_empty)
      .def("seed", &Generation::seed)
      .def("first_token_seconds", &Generation::first_token_seconds)
      .def("tokens_per_second", &Generation::tokens_per_second);
}

}  // namespace

void bind_llama(nb::module_& module) {
  bind_text_model(module);
  bind_generation(module);
}

}  // namespace kingpost::python
