// What all kernels on boxes of images share.
//
// The result is cut into *boxes*, which the threads take. A box is computed in *pieces* that fit
// the caches; it is larger than one only if a reduction or a pool follows. A piece reads x where it
// lies if that is f32 with its channels last, and otherwise from a converted copy of just what it
// needs. Sums go straight to such an output, through a bias, a residual and a clip in registers.
// Otherwise they wait in scratch memory, still in cache, for the epilogue, the pool or a transpose.
#pragma once

#include "backends/cpu/formula/tile_epilogue.h"
#include "backends/cpu/images/box_epilogue.h"
#include "backends/cpu/images/lookahead.h"
#include "backends/cpu/images/window_list.h"

namespace kingpost::cpu {

class BoxKernel : public CpuKernel {
 public:
  /// Whether the boxes that a reduction or a pool needs are small enough, and enough for the
  /// threads.
  static bool can_follow(const ImageTask& p, const Cpu& cpu, int64_t channel_unit);

  void load() override;
  void enqueue(const Launch& launch) override;

 protected:
  struct Plan {
    /// The channels are a multiple of `channel_unit`, or all.
    Dims piece;
    int64_t channel_unit = 1;
    double cycles_each = 1;  ///< For an output.
    bool reads_in_place = false;
    /// If set, the sums lie in planes whose rows are at least this far apart, and nothing is
    /// finished in registers. A piece may spill a vector onto those that are still to come.
    int64_t plane_pitch = 0;
    /// Whether those planes are the output's own, where nothing may spill.
    bool stores_planes = false;
    /// Whether `compute` spends its worker's `Lookahead`.
    bool looks_ahead = false;
  };
  struct Worker {
    const Launch& launch;
    int thread;
    Lookahead& ahead;
  };

  BoxKernel(const Task& task, Cpu& cpu);
  /// The constructor of each kernel ends with this.
  void prepare(const Task& task, const Plan& plan);

  virtual void compute(const Worker& worker, const Box& piece, const Destination& to) = 0;

  /// x, for at least this box of it.
  Pixels read(const Worker& worker, const Box& inputs);
  /// Whether the thread's last piece, in this run, had other pixels. It then has these.
  bool moves_to(const Worker& worker, const Box& piece);
  /// By the thread, in this run.
  int64_t pieces_done(const Worker& worker) const { return held_[worker.thread].pieces; }
  std::string describe_boxes() const;
  In output(const Launch& launch) const;

  ImageTask p_;
  Plan plan_;

 private:
  /// How a result gets to an output.
  struct Outlet {
    Slot slot;
    Dims strides;
    /// Set if sums can be stored there as they are.
    std::optional<int64_t> pitch;
  };
  struct alignas(held_alignment) Held {
    Box staged, piece;
    int64_t pieces = 0;
  };

  static Dims box_sizes(const ImageTask& p, const Cpu& cpu, const Dims& piece,
                        int64_t channel_unit);
  std::vector<Dims> sizes_of_sums() const;
  Dims sum_strides(const Dims& sizes) const;
  Destination in_scratch(float* sums, const Dims& sizes) const;
  Destination in_output(const Launch& launch, const Box& box) const;
  void copy_out(const Launch& launch, const Box& box, const float* sums, const Dims& strides) const;
  void look_ahead(const Worker& worker, const Box& box, const std::optional<Box>& next) const;
  void run_box(const Worker& worker, const Box& box);
  void run_pool(const Worker& worker, const Box& box, const Box& inputs, const float* sums) const;

  Box whole_;
  Dims box_;
  int64_t items_ = 1;
  Outlet outlet_;
  std::optional<TileEpilogue> in_tile_;
  std::optional<BoxEpilogue> epilogue_;
  bool is_direct_ = false;
  std::optional<WindowList> pool_windows_;
  Area staged_, sums_, epilogue_scratch_, pool_list_, pooled_, turned_, lines_;
  std::vector<Held> held_;
};

/// One box of a pool.
void pool_box(const Routines& routines, bool averages, const WindowList& windows, const Box& box,
              const Pixels& x, const Destination& to, void* room);

}  // namespace kingpost::cpu
