// What `kingpost worker` does.
#include "harness/executors/executors.h"
#include "harness/process/keeper.h"
#include "harness/session/session.h"

namespace kingpost {

int serve_worker(const std::string& library) {
  if (auto command = take_kept_command(); !command.empty()) return keep(std::move(command));
  if (library.ends_with(".wgsl")) return serve(*make_shader_executor(library));
  return serve(*(library.empty() ? make_own_executor() : make_library_executor(library)));
}

}  // namespace kingpost
