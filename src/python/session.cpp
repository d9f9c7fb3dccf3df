// The class behind kingpost.InferenceSession.
#include "kingpost/session.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "onnx/element_types.h"
#include "python/bindings.h"
#include "python/interrupts.h"
#include "python/numpy.h"
#include "python/released_gil.h"

namespace kingpost::python {
namespace {

void load_session(InferenceSession* self, const nb::bytes& model, bool is_path,
                  const std::optional<Context>& context, nb::handle math, nb::handle weights) {
  const SessionOptions options{context ? *context : default_context(),
                               to_math(math, {"InferenceSession", "math"}),
                               to_weights(weights, {"InferenceSession", "weights"})};
  std::string text(model.c_str(), model.size());
  const ReleasedGil released;
  new (self) InferenceSession(is_path ? InferenceSession(text, options)
                                      : InferenceSession::from_bytes(std::move(text), options));
}

auto described(const std::vector<ModelPort>& ports) {
  std::vector<std::tuple<std::string, std::string, decltype(ModelPort::shape)>> all;
  all.reserve(ports.size());
  for (const ModelPort& port : ports) {
    all.emplace_back(port.name, onnx::element_type_name(port.dtype), port.shape);
  }
  return all;
}

nb::list run_session(InferenceSession& session, const std::vector<std::string>& output_names,
                     const nb::dict& given) {
  std::vector<Array> arrays;
  InferenceSession::Feed feed;
  for (const auto [key, value] : given) {
    const std::string name(to_text(key, {"run", "an input's name"}));
    feed[name] = arrays.emplace_back(borrow(value, {"run", name})).view;
  }
  const std::vector<Tensor> tensors = [&] {
    const ReleasedGil released;
    InterruptWatch watch;
    return session.run(output_names, feed, watch.checkpoint());
  }();
  nb::list results;
  for (const Tensor& tensor : tensors) results.append(to_numpy(tensor, {"run", "an output"}));
  return results;
}

}  // namespace

void bind_session(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<InferenceSession>(module, "Session")
      .def("__init__", load_session, "model"_a, "is_path"_a, "context"_a.none(), "math"_a,
           "weights"_a)
      .def("inputs", [](const InferenceSession& self) { return described(self.inputs()); })
      .def("outputs", [](const InferenceSession& self) { return described(self.outputs()); })
      .def("metadata", &InferenceSession::metadata)
      .def("run", run_session)
      .def("explain", &InferenceSession::explain, nb::call_guard<ReleasedGil>());
}

}  // namespace kingpost::python
