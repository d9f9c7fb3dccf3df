// What `kingpost worker` does.
#include "harness/executors/executors.h"
#include "harness/process/keeper.h"
#include "harness/session/session.h"

namespace kingpost {

std::unique_ptr<Executor> make_executor(const std::string& library) {
  if (library.ends_with(".wgsl")) return make_shader_executor(library);
  return library.empty() ? make_own_executor() : make_library_executor(library);
}

int serve_worker(const std::string& library) {
  if (const std::optional<int> status = keep_if_asked()) return *status;
  return serve(*make_executor(library));
}

}  // namespace kingpost
