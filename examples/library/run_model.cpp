// Runs an ONNX model that has inputs of f32, on ones, and prints the start of each output.
#include <kingpost/error.h>
#include <kingpost/session.h>

#include <iostream>

namespace kp = kingpost;

int main(int count, char** arguments) try {
  kp::InferenceSession session(count == 2 ? arguments[1] : "model.onnx");
  const float one = 1;
  kp::InferenceSession::Feed feed;
  for (const kp::ModelPort& port : session.inputs()) {
    kp::ConstView& view = feed[port.name] = {&one};
    for (const kp::ModelPort::Size& size : port.shape.value()) {
      const auto* fixed = std::get_if<std::int64_t>(&size);
      view.type.shape.push_back(fixed != nullptr ? *fixed : 3);
      view.strides.push_back(0);
    }
  }
  const std::vector<kp::Tensor> outputs = session.run({}, feed);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    std::cout << session.outputs()[i].name << " = "
              << *static_cast<const float*>(outputs[i].view().data) << " ...\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
