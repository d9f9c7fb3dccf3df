#pragma once

#include "backends/cpu/images/box_kernel.h"

namespace kingpost::cpu {

/// A `BoxKernel` with a bias, and with weights that it packs in blocks: when it is loaded if they
/// are constant, and otherwise in each run.
class WeightedKernel : public BoxKernel {
 public:
  /// Empty unless it is a convolution with dense weights and bias.
  static std::optional<ImageTask> convolution_in(const Task& task);

  bool packs(int operand) const final { return operand == w_.operand && constant_; }
  int64_t packed_bytes() const final { return constant_ ? checked_mul(packing_.floats, 4) : 0; }
  bool reads_unaligned(int operand) const final { return operand == w_.operand && only_packs_w_; }
  void load() override;
  void enqueue(const Launch& launch) final;

 protected:
  struct Packing {
    /// It and the weights' shape must say how they are laid out.
    std::string name;
    int64_t floats = 0;
    int64_t blocks = 0;
    int64_t raw_floats = 0;  ///< That packing a block may use.
    /// The kernel packs each block of live weights as it needs it, and there are no `weights`.
    bool is_on_demand = false;
  };
  struct Reader {
    /// Copies elements of w as f32, and may use as many floats again after those.
    void operator()(int64_t first, int64_t count, float* out) const;

    const WeightedKernel& kernel;
    In live;  ///< Null for a constant.
  };

  WeightedKernel(const Task& task, Cpu& cpu);
  void prepare(const Task& task, const Plan& plan, const Packing& packing);

  virtual void pack(int64_t block, const Reader& read, float* raw, float* packed) const = 0;

  /// Writes out[tap][input][output], with `width` for each input, padded with zeros. The ranges are
  /// within a group. `raw` needs `gather_floats`.
  void gather(const Reader& read, int64_t group, Range inputs, Range outputs, int64_t width,
              float* raw, float* out) const;
  int64_t gather_floats(int64_t inputs, int64_t width) const {
    return checked_mul(checked_mul(inputs, taps_), 2 * width + 2);
  }

  bool has_live_weights() const { return !constant_; }
  bool packs_on_demand() const { return packing_.is_on_demand; }
  Reader live_reader(const Launch& launch) const { return {*this, w_.in(launch)}; }
  float* raw_of(const Worker& worker) const {
    return raw_.at(worker.launch) + worker.thread * packing_.raw_floats;
  }

  const float* weights(const Launch& launch) const;
  /// For the channels of a piece, and then a vector of zeros.
  const float* bias_of(const Worker& worker, Range channels) const;

  int64_t taps_;

 private:
  void pack_all(const Reader& read, float* raw, float* packed) const;

  Slot w_, bias_;
  bool only_packs_w_;
  SourcePtr constant_;
  Packing packing_;
  Area packed_, raw_, biases_;
  std::shared_ptr<const Buffer> held_;
};

/// The output channels of a group, in blocks that each fill a tile as well as they can.
struct ChannelBlocks {
  ChannelBlocks(int64_t all, const Routines& routines);

  Range at(int64_t block) const { return {block * width, std::min((block + 1) * width, channels)}; }

  int64_t channels, width, count;
};

}  // namespace kingpost::cpu
