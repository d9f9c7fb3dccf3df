// A compiled graph that runs on Python's arrays.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/overlaps.h"
#include "kingpost/program.h"
#include "python/array.h"

namespace kingpost::python {

class Executable {
 public:
  struct Port {
    std::string name;
    TensorType type;
    bool buffered = false;  ///< Whether some run has had to copy it.
  };

  /// Compiles without the GIL, so no other thread may reach `graph`. `caller` begins the messages
  /// of errors.
  Executable(std::string caller, const Context& context, const Graph& graph,
             const CompileOptions& options = {});

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const Context& context() const { return context_; }
  std::string explain() const { return program_.explain(); }
  bool is_inexact() const;
  bool is_tuned() const;

  /// The memory that has been counted, to which a run adds when it first has to copy a tensor.
  int64_t bytes() const { return bytes_; }
  void count_memory(int64_t bytes);

  /// Borrows one array for each input, and checks its type.
  std::vector<Array> borrow_inputs(nb::handle sequence) const;

  /// Where a run will write: `out`, which is an array or one for each output, or new arrays of
  /// the first input's kind if it is None.
  std::vector<Array> destinations(nb::handle out, std::span<const Array> inputs) const;

  /// Runs without the GIL.
  void run(std::span<const Array> inputs, std::span<const Array> outputs);
  /// For dense tensors on the context's GPU, by their addresses. It need not wait for the stream.
  void enqueue(const std::vector<std::uintptr_t>& inputs,
               const std::vector<std::uintptr_t>& outputs, std::uintptr_t stream);

 private:
  Array destination(nb::handle object, const Port& port) const;
  void count_buffers(std::span<const Array> inputs, std::span<const Array> outputs);

  std::string caller_;
  Context context_;
  Overlaps overlaps_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Program program_;
  int64_t bytes_ = 0;
};

/// The only array, or a tuple of them all.
nb::object to_result(std::span<const Array> outputs);

}  // namespace kingpost::python
