#include "backends/webgpu/queue.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace kingpost::webgpu {
namespace {

/// Bounds the memory that a copy holds beside the tensor itself.
constexpr int64_t copy_block = int64_t{16} << 20;
/// Bounds the memory of a pass's commands.
constexpr int64_t longest_pass = 4096;

/// Two for each pass.
constexpr std::uint32_t most_stamps = 512;

}  // namespace

Grid fold_grid(const Device& device, int64_t groups) {
  const int64_t most = device.limits().maxComputeWorkgroupsPerDimension;
  const int64_t rows = std::max<int64_t>(ceil_div(groups, most), 1);
  device.require_limit("the rows of workgroups", rows, "maxComputeWorkgroupsPerDimension", most);
  return {static_cast<std::uint32_t>(ceil_div(groups, rows)), static_cast<std::uint32_t>(rows), 1};
}

Queue::Queue(Device& device)
    : most_work(device.adapter().discrete ? 1e11 : 1e10),
      device_(device),
      queue_(wgpuDeviceGetQueue(device.handle())),
      spoilt_(device.allocate(0)) {
  if (!device.adapter().has(WGPUFeatureName_TimestampQuery)) return;
  const WGPUQuerySetDescriptor descriptor{nullptr, {}, WGPUQueryType_Timestamp, most_stamps};
  stamps_.reset(wgpuDeviceCreateQuerySet(device.handle(), &descriptor));
  resolved_stamps_ = device.make_buffer(most_stamps * sizeof(std::uint64_t),
                                        WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc);
}

WGPUCommandEncoder Queue::encoder() {
  if (!encoder_) encoder_.reset(wgpuDeviceCreateCommandEncoder(device_.handle(), nullptr));
  return encoder_.get();
}

void Queue::dispatch(const Pipeline& pipeline, std::span<const WGPUBindGroup> groups, Grid grid,
                     double work) {
  if (pass_ && work_ + work > most_work) submit();
  if (!pass_) {
    if (written_stamps_ == most_stamps) collect_stamps();
    const WGPUComputePassTimestampWrites writes{stamps_.get(), written_stamps_,
                                                written_stamps_ + 1};
    const WGPUComputePassDescriptor descriptor{nullptr, {}, ticks_ ? &writes : nullptr};
    pass_.reset(wgpuCommandEncoderBeginComputePass(encoder(), &descriptor));
    if (ticks_) written_stamps_ += 2;
    dispatches_ = 0;
    work_ = 0;
  }
  work_ += work;
  wgpuComputePassEncoderSetPipeline(pass_.get(), pipeline.handle.get());
  for (std::uint32_t i = 0; i < groups.size(); ++i) {
    wgpuComputePassEncoderSetBindGroup(pass_.get(), i, groups[i], 0, nullptr);
  }
  wgpuComputePassEncoderDispatchWorkgroups(pass_.get(), grid[0], grid[1], grid[2]);
  if (++dispatches_ == longest_pass) submit();
}

void Queue::submit() {
  if (!encoder_) return;
  if (pass_) {
    wgpuComputePassEncoderEnd(std::exchange(pass_, nullptr).get());
    ++submitted_passes_;
  }
  const Handle<WGPUCommandBuffer> commands(
      wgpuCommandEncoderFinish(std::exchange(encoder_, nullptr).get(), nullptr));
  // wgpu-native ends the process if it is given commands that are not valid.
  device_.check();
  WGPUCommandBuffer raw = commands.get();
  wgpuQueueSubmit(queue_.get(), 1, &raw);
}

/// Timestamps may be stale on Metal if they are resolved before their passes have ended, and zero
/// on Vulkan if they are copied by the commands that resolve them.
void Queue::collect_stamps() {
  const std::uint32_t count = std::exchange(written_stamps_, 0);
  if (count == 0) return;
  finish();
  wgpuCommandEncoderResolveQuerySet(encoder(), stamps_.get(), 0, count, resolved_stamps_.get(), 0);
  submit();
  std::array<std::uint64_t, most_stamps> stamps{};
  download({resolved_stamps_.get()}, count * int64_t{sizeof(std::uint64_t)}, stamps.data());
  for (std::uint32_t i = 0; i < count; i += 2) {
    if (stamps[i + 1] > stamps[i]) *ticks_ += static_cast<double>(stamps[i + 1] - stamps[i]);
  }
}

void Queue::finish() {
  encoder();  // Writes wait for a submission.
  submit();
  poll(device_.handle());
  device_.check();
}

void Queue::watch(const std::shared_ptr<const IndexFault>& fault) {
  if (std::ranges::count(watched_, fault) == 0) watched_.push_back(fault);
}

void Queue::wait() {
  const auto watched = std::exchange(watched_, {});
  finish();
  if (watched.empty()) return;

  // One copy for all, since a model has two updates in each layer.
  using Report = std::array<int64_t, 2>;
  std::vector<Report> reports(watched.size());
  const auto bytes = static_cast<int64_t>(reports.size() * sizeof(Report));
  const std::unique_ptr<Buffer> all = device_.allocate(bytes);
  for (std::size_t i = 0; i < watched.size(); ++i) {
    WGPUBuffer own = buffer_of(watched[i]->buffer->address());
    wgpuCommandEncoderCopyBufferToBuffer(encoder(), own, 0, buffer_of(all->address()),
                                         i * sizeof(Report), sizeof(Report));
    wgpuCommandEncoderClearBuffer(encoder(), own, 0, sizeof(Report));
  }
  wgpuCommandEncoderClearBuffer(encoder(), buffer_of(spoilt()), 0, 4);
  download(all->address(), bytes, reports.data());
  for (std::size_t i = 0; i < watched.size(); ++i) {
    if (reports[i][0] != 0) watched[i]->raise(reports[i][1]);
  }
}

void Queue::write(Address to, int64_t bytes, const Fill& fill) {
  submit();  // A write would otherwise overtake the dispatches before it.
  std::vector<std::byte> block(std::min(round_up(bytes, 4), copy_block));
  for (int64_t first = 0; first < bytes; first += copy_block) {
    const int64_t count = std::min(copy_block, bytes - first);
    const Address at{to.handle, to.offset + first};
    // Only whole words can be written, so the rest of the last one is written as it was.
    if (count % 4 != 0) download({at.handle, at.offset + count / 4 * 4}, 4, &block[count / 4 * 4]);
    fill(first, count, block.data());
    wgpuQueueWriteBuffer(queue_.get(), buffer_of(at), at.offset, block.data(), round_up(count, 4));
    device_.check();
    if (bytes > copy_block) finish();
  }
}

void Queue::read(Address from, int64_t bytes, void* out) {
  submit();
  for (int64_t first = 0; first < bytes; first += copy_block) {
    download({from.handle, from.offset + first}, std::min(copy_block, bytes - first),
             static_cast<std::byte*>(out) + first);
  }
}

void Queue::download(Address from, int64_t bytes, void* out) {
  const int64_t whole = round_up(bytes, 4);
  if (readable_bytes_ < whole) {
    readable_ = device_.make_buffer(whole, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
    readable_bytes_ = whole;
  }
  wgpuCommandEncoderCopyBufferToBuffer(encoder(), buffer_of(from), from.offset, readable_.get(), 0,
                                       whole);
  submit();

  std::optional<WGPUMapAsyncStatus> status;
  const WGPUBufferMapCallback receive = [](WGPUMapAsyncStatus got, WGPUStringView, void* to,
                                           void*) {
    *static_cast<std::optional<WGPUMapAsyncStatus>*>(to) = got;
  };
  wgpuBufferMapAsync(readable_.get(), WGPUMapMode_Read, 0, whole,
                     {nullptr, WGPUCallbackMode_AllowProcessEvents, receive, &status, nullptr});
  while (!status) poll(device_.handle());
  if (*status != WGPUMapAsyncStatus_Success) {
    device_.check();
    fail(ErrorKind::runtime, "webgpu: cannot read from {}", device_.adapter().name);
  }
  std::memcpy(out, wgpuBufferGetConstMappedRange(readable_.get(), 0, whole), bytes);
  wgpuBufferUnmap(readable_.get());
}

double Queue::time(const std::function<void()>& work) {
  finish();
  const auto start = std::chrono::steady_clock::now();
  auto end = start;
  if (stamps_) ticks_ = 0;
  try {
    work();
    wait();
    end = std::chrono::steady_clock::now();
    collect_stamps();
  } catch (...) {
    written_stamps_ = 0;
    ticks_.reset();
    throw;
  }
  // An adapter may round its timestamps so coarsely that they show nothing.
  const double ticks = std::exchange(ticks_, std::nullopt).value_or(0);
  if (ticks > 0) return ticks * nanoseconds_per_tick(queue_.get());
  return std::chrono::duration<double, std::nano>(end - start).count();
}

}  // namespace kingpost::webgpu
