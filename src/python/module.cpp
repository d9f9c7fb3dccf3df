#include <nanobind/stl/string.h>

#include "base/error.h"
#include "python/bindings.h"

namespace kingpost::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* unsupported) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    PyErr_SetString(kind == ErrorKind::invalid_argument    ? PyExc_ValueError
                    : kind == ErrorKind::unsupported       ? static_cast<PyObject*>(unsupported)
                    : kind == ErrorKind::resource_exceeded ? PyExc_MemoryError
                                                           : PyExc_RuntimeError,
                    error.what());
  }
}

void bind_errors(nb::module_& module) {
  const nb::tuple bases =
      nb::make_tuple(nb::handle(PyExc_NotImplementedError), nb::handle(PyExc_ValueError));
  nb::object unsupported = checked(PyErr_NewExceptionWithDoc(
      "kingpost.UnsupportedError", "This build or machine cannot carry out the request.",
      bases.ptr(), nullptr));
  module.attr("UnsupportedError") = unsupported;
  nb::register_exception_translator(translate_error, unsupported.release().ptr());
}

std::string to_path(nb::handle path) {
  if (path.is_none()) return "";
  const auto bytes = nb::cast<nb::bytes>(nb::module_::import_("os").attr("fsencode")(path));
  return {bytes.c_str(), bytes.size()};
}

void bind_context(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Context>(module, "Context",
                      "Owns threads, buffers and packed constants. Runs in one context take turns.")
      .def(
          "__init__",
          [](Context* self, int threads, const std::string& isa, const std::string& backend,
             int device, nb::handle tuning, nb::handle openmp) {
            new (self) Context({.backend = backend,
                                .isa = isa,
                                .threads = threads,
                                .device = device,
                                .tuning = to_path(tuning),
                                .openmp = to_path(openmp)});
          },
          nb::kw_only(), "threads"_a = 0, "isa"_a = "", "backend"_a = "cpu", "device"_a = 0,
          "tuning"_a.none() = nb::none(), "openmp"_a.none() = nb::none())
      .def_prop_ro("backend", &Context::backend)
      .def_prop_ro("threads", &Context::threads)
      .def_prop_ro("isa", &Context::isa)
      .def("__repr__", [](const Context& self) {
        return fmt::format("kingpost.Context(threads={}, isa='{}')", self.threads(), self.isa());
      });
}

}  // namespace
}  // namespace kingpost::python

NB_MODULE(_core, module) {
  using namespace kingpost::python;
  // Whatever a daemon thread or a module holds at exit would be reported.
  nb::set_leak_warnings(false);
  module.attr("__version__") = kingpost::version();
  bind_errors(module);
  bind_context(module);
  bind_graph(module);
  bind_functions(module);
  bind_definitions(module);
  bind_llama(module);
  bind_profile(module);
  bind_session(module);
}
