#include "harness/worker/client.h"

#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>
#include <thread>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/failure.h"
#include "harness/process/core_handover.h"
#include "harness/timing/statistics.h"
#include "harness/timing/stopwatch.h"
#include "runtime/math_mode.h"

namespace kingpost {
namespace {

std::string one_line(const Json& message) {
  return message.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string text_field(const Json& message, const char* name, const std::string& otherwise = "") {
  const auto found = message.find(name);
  return found != message.end() && found->is_string() ? found->get<std::string>() : otherwise;
}

/// -1 unless the field is a whole number.
int64_t count_field(const Json& message, const char* name) {
  const auto found = message.find(name);
  return found != message.end() && found->is_number_integer() ? found->get<int64_t>() : -1;
}

std::optional<bool> flag_field(const Json& message, const char* name) {
  const auto found = message.find(name);
  if (found == message.end() || !found->is_boolean()) return std::nullopt;
  return found->get<bool>();
}

std::optional<StatedTypes> stated_types(const Json& ready) {
  const auto types = ready.find("types");
  if (types == ready.end()) return std::nullopt;
  return StatedTypes{text_field(*types, "weights"), text_field(*types, "activations"),
                     text_field(*types, "cache")};
}

Json prepare_request(const std::string& route, const std::optional<Choices>& choices) {
  Json request = {{"type", "prepare"}, {"route", route}};
  if (!choices) return request;
  Json& list = request["choices"] = Json::array();
  for (const auto& [problem, choice] : *choices) {
    list.push_back({{"problem", problem}, {"kernel", choice.kernel}, {"knobs", choice.knobs}});
  }
  return request;
}

/// Values nested deeper than any reply needs are dropped: copying them could overflow the stack.
Json parse_reply(const std::string& line) {
  constexpr int deepest = 8;
  return Json::parse(
      line, [](int depth, Json::parse_event_t, Json&) { return depth < deepest; }, false);
}

/// With what the reply says about where calls run.
WorkerInfo amended(const WorkerInfo& info, const Json& reply) {
  return {info.version, text_field(reply, "backend", info.backend),
          text_field(reply, "device", info.device), text_field(reply, "timer", info.timer),
          reply.value("software", Json(info.software)) == true};
}

Failure reported_failure(const Json& reply) {
  const Status status = parse_status(text_field(reply, "status")).value_or(Status::runtime_error);
  return {status == Status::passed ? Status::runtime_error : status,
          text_field(reply, "message", "the worker gave no reason")};
}

/// Writes as much of the source as fits, from the byte `offset` on. Returns the bytes.
int64_t fill_window(const Source& source, int64_t offset, std::span<std::byte> window,
                    Parallel& parallel) {
  constexpr int64_t block = 1 << 16;
  const int64_t size = element_size(source.type().dtype);
  const int64_t count =
      std::min<int64_t>(byte_size(source.type()) - offset, std::ssize(window)) / size;
  parallel.for_each(ceil_div(count, block), [&](int64_t item, int /*thread*/) {
    const int64_t first = item * block;
    source.read(offset / size + first, std::min(block, count - first), &window[first * size]);
  });
  return count * size;
}

}  // namespace

WorkerClient::WorkerClient(Command command, std::string executable, int memory)
    : command_(std::move(command)), executable_(std::move(executable)), memory_(memory) {}

void WorkerClient::start(double seconds) {
  stop();
  const Stopwatch watch;
  process_ = std::make_unique<Process>(command_, executable_, memory_);
  try {
    const Json reply = ask({{"type", "hello"}, {"protocols", Json::array({protocol_version})}},
                           "hello", {seconds, limits_.memory_bytes});
    if (count_field(reply, "protocol") != protocol_version) {
      refuse(fmt::format("this kingpost speaks only protocol {}", protocol_version),
             one_line(reply));
    }
    info_ = amended({.version = text_field(reply, "version"), .timer = "the worker's own"}, reply);
    greeting_ = info_;
    serves_windows_ = flag_field(reply, "windows").value_or(false);
  } catch (...) {
    stop();
    throw;
  }
  start_seconds_ = watch.seconds();
}

void WorkerClient::set_command(Command command) {
  stop();
  command_ = std::move(command);
}

void WorkerClient::stop() {
  freezer_.reset();
  process_.reset();
}

void WorkerClient::calibrate() {
  if (!serves_windows_) return;
  const Stopwatch watch;
  // Now, since user code could forbid it later.
  worker_memory_ = open_memory_of(process_->id());
  stopped_ = freezer_.emplace(process_->keeper(), process_->id()).freeze();
  constexpr double generous_seconds = 60;
  limits_.seconds = generous_seconds;
  // As before any other window, its core has time to go idle.
  const auto idle = [] { std::this_thread::sleep_for(std::chrono::microseconds(300)); };
  const int count = empty_windows_ns_.empty() ? 15 : 2;
  for (int i = 0; i < count; ++i) {
    empty_windows_ns_.push_back(whole_window({0, false, idle, [](const LeftResults&) {}}));
  }
  start_seconds_ += watch.seconds();
}

std::vector<std::string> WorkerClient::open_case(const CaseOffer& offer) {
  Json inputs = Json::array();
  for (const auto& offset : offer.layout.inputs) inputs.push_back(offset ? Json(*offset) : Json());
  const Json frame = {{"bytes", offer.layout.bytes},
                      {"inputs", inputs},
                      {"outputs", offer.layout.outputs},
                      {"in_place", offer.layout.in_place}};
  Attributes parameters = offer.test_case.parameters;
  for (const auto& [name, value] : offer.parameters) parameters[name] = value;
  const std::string& tuning = offer.context.tuning;
  Json request = {{"type", "case"},
                  {"name", offer.test_case.name},
                  {"workload", workload_for_worker(offer.test_case.workload)},
                  {"parameters", attributes_to_json(parameters)},
                  {"model_file", offer.model_file ? Json(*offer.model_file) : Json()},
                  {"threads", offer.context.threads},
                  {"backend", offer.context.backend},
                  {"device", offer.context.device},
                  {"isa", offer.context.isa},
                  {"seed", offer.seed},
                  {"math", math_name(offer.math)},
                  {"tuning", tuning.empty() ? "" : std::filesystem::absolute(tuning).string()},
                  {"memory_bytes", offer.memory_bytes},
                  {"frame", frame}};
  if (!offer.swept.empty()) request["swept"] = offer.swept;
  if (offer.stays) request["stays"] = true;
  const Json reply = ask(request, "routes", limits_);
  std::vector<std::string> routes;
  for (const Json& route : reply.value("routes", Json::array())) {
    if (!route.is_string()) refuse("a route must be a string", one_line(reply));
    routes.push_back(route.get<std::string>());
  }
  if (routes.empty()) routes.emplace_back();
  return routes;
}

Preparation WorkerClient::prepare(const std::string& route, const std::vector<SourcePtr>& constants,
                                  std::span<std::byte> window, Parallel& parallel,
                                  const std::optional<Choices>& choices) {
  const Stopwatch watch;
  Json reply = exchange(prepare_request(route, choices), limits_);
  while (text_field(reply, "type") == "fetch") {
    const int64_t input = count_field(reply, "input");
    const int64_t offset = count_field(reply, "offset");
    if (input < 0 || input >= std::ssize(constants) || !constants[input]) {
      refuse("only a constant can be fetched", one_line(reply));
    }
    const Source& source = *constants[input];
    if (offset < 0 || offset > byte_size(source.type()) ||
        offset % element_size(source.type().dtype) != 0) {
      refuse("the offset is not that of an element", one_line(reply));
    }
    if (watch.seconds() > limits_.seconds) {
      stop();
      throw Failure(Status::timeout, fmt::format("not ready within {:.3g} s", limits_.seconds));
    }
    const int64_t bytes = fill_window(source, offset, window, parallel);
    reply = exchange({{"type", "piece"}, {"bytes", bytes}}, limits_);
  }
  if (text_field(reply, "type") != "ready") refuse("\"ready\" was due", one_line(reply));
  // Windows are for the host, whatever user code makes its worker say.
  if (!freezer_) info_ = amended(greeting_, reply);
  return {flag_field(reply, "inexact"), flag_field(reply, "tuned").value_or(false),
          text_field(reply, "route"), stated_types(reply)};
}

std::vector<double> WorkerClient::run(int64_t frames, int64_t flush_bytes) {
  return ask_times({{"type", "run"}, {"frames", frames}, {"flush_bytes", flush_bytes}}, frames);
}

std::vector<double> WorkerClient::repeat(int64_t samples, int64_t calls, int64_t flush_bytes) {
  return ask_times(
      {{"type", "repeat"}, {"samples", samples}, {"calls", calls}, {"flush_bytes", flush_bytes}},
      samples);
}

double WorkerClient::window(const Window& window) {
  // However dear the empty windows were, a call of 1 ms keeps 91% of its time.
  constexpr double most_overhead_ns = 90e3;
  constexpr double most_share = 0.08;
  constexpr double least_share_left = 0.05;
  const double ns = whole_window(window);
  const double overhead =
      std::min(median(empty_windows_ns_), std::max(most_overhead_ns, most_share * ns));
  return std::max(ns - overhead, least_share_left * ns);
}

double WorkerClient::whole_window(const Window& window) {
  const bool by_address = window.by_address && worker_memory_.get() >= 0;
  if (!process_) throw Failure(Status::runtime_error, "the worker has ended");
  CoreHandover handover(process_->id());
  ask({{"type", "window"}, {"frames", window.frames}, {"by_address", by_address}}, "waiting",
      limits_);
  const Freezer::Clock::time_point waiting = stopped_;
  window.fill();
  handover.complete();
  Freezer::Clock::time_point start = Freezer::Clock::now();
  if (has_slipped()) start = waiting;
  const std::string line = converse("\n", "window", limits_);

  const Json reply = read_reply(line);
  if (text_field(reply, "type") != "called") refuse("\"called\" was due", line);
  LeftResults left{worker_memory_.get()};
  for (const Json& address : reply.value("results", Json::array())) {
    if (!by_address || !address.is_number_unsigned()) refuse("no such address was due", line);
    left.addresses.push_back(address.get<std::uint64_t>());
  }
  left.widened = flag_field(reply, "widened").value_or(false);
  window.capture(left);
  has_slipped();  // If so, it has now been stopped at a later time.
  return std::chrono::duration<double, std::nano>(stopped_ - start).count();
}

bool WorkerClient::has_slipped() {
  const std::optional<int64_t> taken_ns = freezer_ ? freezer_->refreeze() : std::nullopt;
  if (!taken_ns) return false;
  stopped_ = Freezer::Clock::now();
  // Less may be only a thread that was interrupted as it stopped.
  constexpr int64_t real_work_ns = 200'000;
  if (*taken_ns > real_work_ns) ++escapes_;
  return true;
}

double WorkerClient::decode() { return ask_times({{"type", "decode"}}, 1).front(); }

Json WorkerClient::profile(double seconds, double overrun) {
  return ask({{"type", "profile"}, {"seconds", seconds}}, "profile",
             {limits_.seconds + seconds + overrun, limits_.memory_bytes});
}

Release WorkerClient::release() {
  const Json reply = ask({{"type", "release"}}, "released", limits_);
  const auto share = reply.find("kingpost_share");
  const bool has_share = share != reply.end() && share->is_number();
  return {has_share ? std::optional(share->get<double>()) : std::nullopt,
          flag_field(reply, "only_pytorch")};
}

Json WorkerClient::exchange(const Json& request, const Limits& limits) {
  has_slipped();
  return read_reply(converse(one_line(request) + "\n", text_field(request, "type"), limits));
}

std::string WorkerClient::converse(const std::string& line, std::string_view type,
                                   const Limits& limits) {
  if (!process_) throw Failure(Status::runtime_error, "the worker has ended");
  try {
    // A long request needs a reader, but a short one should be there when the worker wakes.
    const bool is_short = line.size() == 1;
    if (is_short) process_->write(line, limits);
    freezer_ ? freezer_->thaw() : process_->resume();
    if (!is_short) process_->write(line, limits);
    std::string reply = process_->read_line(limits);
    if (freezer_) {
      stopped_ = freezer_->freeze();
    } else {
      process_->pause();
    }
    return reply;
  } catch (const Failure& failure) {
    stop();
    throw Failure(failure.status(), fmt::format("in \"{}\": {}", type, failure.what()));
  }
}

Json WorkerClient::read_reply(const std::string& line) {
  Json reply = parse_reply(line);
  if (!reply.is_object()) refuse("a reply must be a JSON object", line);
  if (text_field(reply, "type") == "error") throw reported_failure(reply);
  return reply;
}

Json WorkerClient::ask(const Json& request, std::string_view reply_type, const Limits& limits) {
  Json reply = exchange(request, limits);
  if (text_field(reply, "type") != reply_type) {
    refuse(fmt::format("\"{}\" was due", reply_type), one_line(reply));
  }
  return reply;
}

std::vector<double> WorkerClient::ask_times(const Json& request, int64_t count) {
  // Several calls share a request only if they are short, so one limit serves for all.
  const Json reply = ask(request, "times", limits_);
  std::vector<double> times;
  for (const Json& ns : reply.value("ns", Json::array())) {
    if (!ns.is_number() || !std::isfinite(ns.get<double>()) || ns.get<double>() < 0) {
      refuse("a time must be a number, and not negative", one_line(reply));
    }
    times.push_back(std::max(1.0, ns.get<double>()));
  }
  if (std::ssize(times) != count) refuse(fmt::format("{} times were due", count), one_line(reply));
  prefill_share_.reset();
  if (const auto prefill = reply.find("prefill_ns"); prefill != reply.end()) {
    const double total = std::accumulate(times.begin(), times.end(), 0.0);
    const double share = prefill->is_number() ? prefill->get<double>() / total : -1;
    if (!(share >= 0 && share <= 1)) {
      refuse("the prefill must be part of the time", one_line(reply));
    }
    prefill_share_ = share;
  }
  return times;
}

void WorkerClient::refuse(const std::string& fault, const std::string& line) {
  constexpr std::size_t shown = 200;
  std::string excerpt = line.substr(0, shown);
  std::replace_if(
      excerpt.begin(), excerpt.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  const std::string last_words = process_->last_words();
  stop();
  throw Failure(Status::runtime_error,
                fmt::format("the worker broke the protocol: {}, but it sent `{}`{}", fault, excerpt,
                            last_words));
}

}  // namespace kingpost
