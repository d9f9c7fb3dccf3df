#include "kingpost/context.h"

#include "runtime/backend.h"
#include "runtime/tuning.h"

namespace kingpost {

Context::Context(const ContextOptions& options) : backend_(make_backend(options)) {
  if (!options.tuning.empty()) backend_->tuning() = Tuning::load(options.tuning, backend_->info());
}

std::string Context::backend() const { return backend_->info().backend; }
std::string Context::isa() const { return backend_->info().isa; }

int Context::threads() const { return backend_->info().threads; }

const char* version() { return KINGPOST_VERSION; }

}  // namespace kingpost
