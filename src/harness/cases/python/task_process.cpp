#include "harness/cases/python/task_process.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/dtype.h"
#include "base/error.h"
#include "base/shape.h"
#include "harness/failure.h"

namespace kingpost {
namespace {

/// Repeats pread or pwrite until all the bytes have moved, and advances `offset` past them.
template <class Transfer>
void transfer_all(Transfer transfer, int file, void* data, int64_t bytes, int64_t& offset) {
  for (int64_t done = 0; done < bytes;) {
    const ssize_t moved = transfer(file, static_cast<char*>(data) + done, bytes - done, offset);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) fail_to("exchange tensors with the task's process");
    done += moved;
    offset += moved;
  }
}

}  // namespace

Limits task_limits(std::optional<double> timeout_seconds, std::optional<int64_t> memory_bytes) {
  // A reference is plain NumPy, run several times in f64, so it gets longer than a kernel does.
  constexpr double usual_seconds = 600;
  constexpr double timeouts = 10;
  const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return {timeout_seconds ? timeouts * *timeout_seconds : usual_seconds,
          memory_bytes.value_or(physical / 4 * 3)};
}

TaskProcess::TaskProcess(const Command& command, const Limits& limits)
    : limits_(limits),
      tensors_(memfd_create("kingpost-task", MFD_CLOEXEC)),
      process_(command, own_executable(), tensors_.get()) {}

Json TaskProcess::ask(const Json& request) {
  process_.resume();
  process_.write(request.dump() + "\n", limits_);
  Json reply = Json::parse(process_.read_line(limits_));
  process_.pause();
  offset_ = 0;
  if (reply.contains("error")) {
    throw Failure(parse_status(reply.value("status", "")).value_or(Status::runtime_error),
                  reply.value("error", ""));
  }
  return reply;
}

void TaskProcess::put(void* data, int64_t bytes) {
  transfer_all(pwrite, tensors_.get(), data, bytes, offset_);
}

void TaskProcess::get(void* data, int64_t bytes) {
  transfer_all(pread, tensors_.get(), data, bytes, offset_);
}

void TaskProcess::drop_tensors() {
  offset_ = 0;
  if (ftruncate(tensors_.get(), 0) != 0) fail_to("free the task's tensors");
}

Json opening_request(const TaskFile& file, std::uint64_t seed) {
  return {{"type", "open"},
          {"path", file.path},
          {"seed", seed},
          {"other_gains", file.other_gains},
          {"numbers", attributes_to_json(file.numbers)}};
}

TensorType task_tensor_type(const Json& tensor) {
  const std::optional<DType> dtype = parse_dtype(tensor.at("dtype").get<std::string>());
  if (!dtype) reject("a task's tensor has an unknown type");
  return {*dtype, Dims(tensor.at("shape").get<std::vector<int64_t>>())};
}

void describe_task(const Json& description, Case& task, TaskFile& file) {
  int64_t bytes = 0;
  for (const Json& input : description.at("inputs")) {
    task.workload.inputs.push_back({input.at("name"), task_tensor_type(input)});
    bytes += byte_size(task.workload.inputs.back().type);
  }
  for (const Json& output : description.at("outputs")) {
    task.workload.outputs.push_back({output.at("name"), task_tensor_type(output)});
    bytes += byte_size(task.workload.outputs.back().type);
  }
  task.parameters = attributes_from_json(description.at("parameters"));
  file.weight_bytes = description.value("weight_bytes", int64_t{0});
  file.flops = description.at("flops");
  file.bytes = description.at("bytes") > 0 ? description.at("bytes").get<int64_t>() : bytes;
}

}  // namespace kingpost
