// `kingpost worker`, by which a session runs our kernels, or a user's, in a process of their own.
#include "cli/commands/commands.h"
#include "harness/session/session.h"

namespace kingpost::cli {

void add_worker_command(Flags& program) {
  Flags flags = program.hidden_command("worker", "Serve the worker protocol");
  flags.argument("LIBRARY", "A user's kernel to serve in place of kingpost's",
                 flags.runs(serve_worker), false);
}

}  // namespace kingpost::cli
