// The few calls into llama.cpp that its peer makes. Its structures change from release to release,
// so the harness compiles this against the installed header, and Python sees only plain arguments.
#include <llama.h>

#include <cstdio>
#include <cstring>

namespace {

void show_errors(ggml_log_level level, const char* text, void* /*data*/) {
  if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
}

// Weights that are read into the heap get huge pages, which a mapped file does not.
template <class Parameters>
void avoid_mapping(Parameters& parameters) {
  if constexpr (requires { parameters.use_mmap; }) {
    parameters.use_mmap = false;
  } else {
    parameters.load_mode = decltype(parameters.load_mode)::LLAMA_LOAD_MODE_NONE;
  }
}

ggml_backend_reg_t blas = nullptr;

}  // namespace

extern "C" {

/// Returns the features that the library was compiled for.
const char* driver_start() {
  llama_log_set(show_errors, nullptr);
  llama_backend_init();
  blas = ggml_backend_reg_by_name("BLAS");
  return llama_print_system_info();
}

const char* driver_version() { return ggml_version(); }

bool driver_has_blas() { return blas != nullptr; }

llama_model* driver_load(const char* path) {
  static ggml_backend_dev_t no_devices = nullptr;
  llama_model_params parameters = llama_model_default_params();
  parameters.devices = &no_devices;
  parameters.n_gpu_layers = 0;
  avoid_mapping(parameters);
  return llama_model_load_from_file(path, parameters);
}

void driver_unload(llama_model* model) { llama_model_free(model); }

llama_context* driver_open(llama_model* model, int length, int batch, int threads, bool use_blas,
                           bool flash, int cache_type) {
  // A context takes every accelerator that is registered.
  const bool registered = ggml_backend_reg_by_name("BLAS") != nullptr;
  if (registered && !use_blas) ggml_backend_unload(blas);
  if (!registered && use_blas) ggml_backend_register(blas);
  llama_context_params parameters = llama_context_default_params();
  parameters.n_ctx = parameters.n_batch = length;
  parameters.n_ubatch = batch;
  parameters.n_threads = parameters.n_threads_batch = threads;
  parameters.flash_attn_type =
      flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  parameters.type_k = parameters.type_v = static_cast<ggml_type>(cache_type);
  parameters.no_perf = true;
  return llama_init_from_model(model, parameters);
}

void driver_close(llama_context* context) { llama_free(context); }

/// Returns 0, or llama.cpp's error.
int driver_feed(llama_context* context, llama_token* tokens, int count, int position, float* logits,
                int vocabulary) {
  llama_memory_t memory = llama_get_memory(context);
  if (position <= llama_memory_seq_pos_max(memory, 0)) llama_memory_seq_rm(memory, 0, position, -1);
  const int error = llama_decode(context, llama_batch_get_one(tokens, count));
  if (error == 0)
    std::memcpy(logits, llama_get_logits_ith(context, -1), sizeof(float) * vocabulary);
  return error;
}

}  // extern "C"
