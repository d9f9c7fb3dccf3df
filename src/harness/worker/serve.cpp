// The worker's side of the protocol.
#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/shape.h"
#include "graph/running/step_log.h"
#include "harness/device.h"
#include "harness/failure.h"
#include "harness/process/shared_memory.h"
#include "harness/worker/case_caller.h"
#include "runtime/math_mode.h"
#include "suites/recorded_steps.h"

namespace kingpost {
namespace {

std::optional<Choices> requested_choices(const Json& request) {
  if (!request.contains("choices")) return std::nullopt;
  Choices choices;
  for (const Json& each : request.at("choices")) {
    Choice& choice = choices[each.at("problem").get<std::string>()];
    choice.kernel = each.at("kernel").get<std::string>();
    for (const auto& knob : each.at("knobs").items()) {
      choice.knobs[knob.key()] = knob.value().get<int64_t>();
    }
  }
  return choices;
}

class Server {
 public:
  explicit Server(Executor& executor) : executor_(executor) {}

  void serve() {
    while (const auto request = receive()) {
      try {
        const Json parsed = Json::parse(*request);
        if (parsed.at("type") == "window") {
          serve_window(parsed.at("frames").get<int64_t>());
        } else {
          send_message(answer(parsed));
        }
      } catch (const std::exception& error) {
        send_message({{"type", "error"},
                      {"status", status_name(status_of(error))},
                      {"message", error.what()}});
      }
    }
  }

 private:
  std::optional<std::string> receive() {
    while (unread_.find('\n') == std::string::npos) {
      std::array<char, 4096> block{};
      const ssize_t got = read(channel_descriptor, block.data(), block.size());
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) return std::nullopt;
      unread_.append(block.data(), got);
    }
    std::string line = unread_.substr(0, unread_.find('\n'));
    unread_.erase(0, line.size() + 1);
    return line;
  }

  static void send_message(const Json& message) {
    std::fflush(stdout);
    send_line(message.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n");
  }

  static void send_line(std::string_view rest) {
    while (!rest.empty()) {
      const ssize_t sent = send(channel_descriptor, rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) return;
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
  }

  Json answer(const Json& request) {
    const auto type = request.at("type").get<std::string>();
    if (type == "hello") return greet();
    if (type == "case") return open_case(request);
    if (type == "prepare") return prepare(request);
    if (type == "run") return run(request);
    if (type == "repeat") return repeat(request);
    if (type == "decode") return decode();
    if (type == "profile") return profile(request);
    if (type == "release") return release();
    reject("the request \"{}\" is not part of protocol {}", type, protocol_version);
  }

  Json greet() const {
    const WorkerInfo info = executor_.info();
    return {{"type", "hello"},         {"protocol", protocol_version}, {"version", info.version},
            {"backend", info.backend}, {"device", info.device},        {"timer", info.timer},
            {"windows", true}};
  }

  Json open_case(const Json& request) {
    // The memory only grows, and what is mapped already is enough for the same case.
    Json identity = request;
    identity.erase("memory_bytes");
    if (bench_ && identity == kept_) return {{"type", "routes"}};
    kept_ = request.value("stays", false) ? identity : Json();
    bench_.reset();
    job_.name = request.at("name").get<std::string>();
    job_.workload = workload_from_json(request.at("workload"));
    job_.parameters = attributes_from_json(request.at("parameters"));
    job_.context = {request.at("backend").get<std::string>(), request.at("isa").get<std::string>(),
                    request.at("threads").get<int>(), request.value("device", 0)};
    job_.context.tuning = request.value("tuning", "");
    job_.math = parse_math(request.value("math", "exact")).value_or(Math::exact);
    job_.seed = request.at("seed").get<std::uint64_t>();
    job_.fetch = [this](int input, std::byte* out) { fetch(input, out); };

    const Json& frame = request.at("frame");
    layout_ = {frame.at("bytes").get<int64_t>(), {}, {}, frame.value("in_place", false)};
    for (const Json& offset : frame.at("inputs")) {
      layout_.inputs.push_back(offset.is_null() ? std::nullopt
                                                : std::optional(offset.get<int64_t>()));
    }
    for (const Json& offset : frame.at("outputs")) layout_.outputs.push_back(offset.get<int64_t>());
    shared_ =
        std::make_unique<Mapping>(memory_descriptor, request.at("memory_bytes").get<int64_t>());
    return {{"type", "routes"}};
  }

  void fetch(int input, std::byte* out) {
    const int64_t total = byte_size(job_.workload.inputs.at(input).type);
    for (int64_t offset = 0; offset < total;) {
      send_message({{"type", "fetch"}, {"input", input}, {"offset", offset}});
      const auto bytes = Json::parse(receive().value_or("")).at("bytes").get<int64_t>();
      std::memcpy(out + offset, shared_->data(), bytes);
      offset += bytes;
    }
  }

  Json prepare(const Json& request) {
    if (!shared_) reject("\"prepare\" came before \"case\"");
    job_.choices = requested_choices(request);
    const bool is_ready =
        bench_ && (job_.choices ? bench_->prepared().recompile(job_) : !kept_.is_null());
    if (!is_ready) {
      bench_.reset();
      if (layout_.in_place) shared_->populate({0, shared_->size()});
      bench_ = std::make_unique<CaseCaller>(executor_, job_, layout_, shared_->data());
    }
    const Preparation preparation = bench_->prepared().preparation();
    Json reply = {{"type", "ready"}, {"tuned", preparation.tuned}};
    if (preparation.inexact) reply["inexact"] = *preparation.inexact;
    if (!preparation.route.empty()) reply["route"] = preparation.route;
    if (const std::optional<StatedTypes>& types = preparation.types) {
      reply["types"] = {{"weights", types->weights},
                        {"activations", types->activations},
                        {"cache", types->cache}};
    }
    if (const std::optional<DeviceInfo> device = bench_->device()) {
      reply.update({{"backend", device->backend},
                    {"device", device->device},
                    {"software", device->software}});
      if (bench_->prepared().uses_device_timer()) reply["timer"] = timer_name(*device);
    }
    return reply;
  }

  CaseCaller& bench() {
    if (!bench_) reject("no case is prepared");
    return *bench_;
  }

  Json run(const Json& request) {
    CaseCaller& prepared = bench();
    const auto flush_bytes = request.at("flush_bytes").get<int64_t>();
    std::vector<double> times(request.at("frames").get<std::size_t>());
    std::byte* frame = shared_->data();
    for (double& ns : times) {
      ns = prepared.run(frame, flush_bytes);
      frame += layout_.bytes;
    }
    return times_reply(times);
  }

  /// The harness times all from its empty line to the reply.
  void serve_window(int64_t frames) {
    if (frames > 0) bench().bind(*shared_, frames);
    cpu_set_t cores;
    const bool knows_cores = sched_getaffinity(0, sizeof cores, &cores) == 0;
    send_line("{\"type\": \"waiting\"}\n");
    if (!receive()) return;
    if (knows_cores) sched_setaffinity(0, sizeof cores, &cores);
    for (int64_t frame = 0; frame < frames; ++frame) bench_->call_on(frame);
    send_line("{\"type\": \"called\"}\n");
  }

  Json repeat(const Json& request) {
    const auto flush_bytes = request.at("flush_bytes").get<int64_t>();
    const auto calls = request.at("calls").get<int64_t>();
    std::vector<double> times(request.at("samples").get<std::size_t>());
    for (double& ns : times) ns = bench().repeat(calls, flush_bytes);
    return times_reply(times);
  }

  Json decode() {
    Prepared& prepared = bench().prepared();
    return times_reply({prepared.time([&] { prepared.decode(); })});
  }

  Json profile(const Json& request) {
    // A log times each step by the device's timer, which cannot also time the whole.
    const auto call = [this] {
      StepLog::current() != nullptr ? bench().call() : static_cast<void>(bench().repeat(1, 0));
    };
    Json reply = record_steps(call, request.at("seconds"));
    reply["type"] = "profile";
    return reply;
  }

  Json times_reply(const std::vector<double>& times) {
    Json reply = {{"type", "times"}, {"ns", times}};
    if (const auto prefill = bench().prepared().take_prefill_ns()) reply["prefill_ns"] = *prefill;
    return reply;
  }

  Json release() {
    if (bench_ && !kept_.is_null()) {
      bench_->finish();
      return {{"type", "released"}};
    }
    const std::unique_ptr<CaseCaller> finished = std::move(bench_);
    shared_.reset();
    if (finished) finished->finish();
    return {{"type", "released"}};
  }

  Executor& executor_;
  std::string unread_;
  Job job_;
  Json kept_;  ///< The request for a case that stays when it is released.
  FrameLayout layout_;
  std::unique_ptr<Mapping> shared_;
  std::unique_ptr<CaseCaller> bench_;
};

}  // namespace

int serve(Executor& executor) {
  struct stat channel {};
  if (fstat(channel_descriptor, &channel) != 0 || !S_ISSOCK(channel.st_mode)) {
    fmt::print(stderr, "kingpost: a worker is started by `check` or `bench`, not by hand\n");
    return 2;
  }
  for (const int descriptor : {channel_descriptor, memory_descriptor}) {
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  }
  // So that what a kernel prints before it crashes is not lost in a buffer.
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  Server(executor).serve();
  return 0;
}

}  // namespace kingpost
