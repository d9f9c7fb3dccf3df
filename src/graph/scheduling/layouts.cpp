// The layout starts from what convolutions, pools and resizes read and write, and spreads through
// the maps, reductions and copies that touch those: residuals, norms and concatenations.
#include "graph/scheduling/layouts.h"

#include <deque>

#include "graph/scheduling/relocation.h"
#include "ops/primitives/image_op.h"

namespace kingpost {
namespace {

/// With fewer, a pixel's channels would fill little of a vector.
constexpr int64_t least_channels = 8;

/// A storage, and the shape under which it is [batch, channels, ...].
struct Image {
  int storage = -1;
  Dims shape;
};

class LayoutChooser {
 public:
  LayoutChooser(Schedule& schedule, Backend& backend)
      : schedule_(schedule), relocator_(schedule, backend) {}

  void run() {
    for (const Step& step : schedule_.steps) {
      if (step.task.main<ImageOp>() != nullptr) start_from(step);
    }
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const Image image = waiting_.front();
      if (turn(image)) spread_from(image);
    }
  }

 private:
  void start_from(const Step& step) {
    const Operand& x = step.task.input(0);
    const int storage = step.reads[step.task.calls.front().inputs.front()].storage;
    const bool is_all = element_count(x.type.shape) == element_count(shape_of(storage));
    consider({storage, is_all ? x.type.shape : shape_of(storage)}, x.strides[1] != 1);
    const bool is_given = schedule_.storages[storage].producer < 0 && x.strides[1] != 1;
    for (std::size_t i = 0; i < step.writes.size(); ++i) {
      // One that is written as another shape was placed by its reader.
      const Dims& shape = shape_of(step.writes[i].storage);
      const Output& y = step.task.outputs[i].value();
      const bool has_channels_last = y.shape.rank() > 2 && y.strides[1] == 1;
      const bool is_planar = !has_channels_last && shape.rank() == x.type.shape.rank();
      // Planes must be turned somewhere, and a box is in cache. So the result is turned only if a
      // later operator on images wants that.
      if (is_given && is_planar) continue;
      consider({step.writes[i].storage, shape}, is_planar);
    }
  }

  void spread_from(const Image& image) {
    for (const std::size_t user : relocator_.users(image.storage)) {
      const Step& step = schedule_.steps[user];
      if (!step.task.calls.empty() && step.task.main<ImageOp>() == nullptr) continue;
      for (const std::vector<Binding>* bindings : {&step.reads, &step.writes}) {
        for (const Binding binding : *bindings) {
          const Dims& shape = shape_of(binding.storage);
          const bool is_alike = shape.rank() == image.shape.rank() && shape[0] == image.shape[0] &&
                                shape[-1] == image.shape[-1];
          if (is_alike) consider({binding.storage, shape}, true);
        }
      }
    }
  }

  const Dims& shape_of(int storage) const { return schedule_.storages[storage].type.shape; }

  /// Only the first word on each storage counts.
  void consider(const Image& image, bool is_planar) {
    if (seen_.insert(image.storage).second && is_planar) waiting_.push_back(image);
  }

  bool turn(const Image& image) {
    const GraphData::ValueInfo& storage = schedule_.storages[image.storage];
    const Dims& shape = image.shape;
    if (storage.producer < 0 || std::ranges::count(schedule_.outputs, image.storage) != 0 ||
        shape.rank() < 3 || shape[1] < least_channels ||
        element_count(slice(shape, 2, shape.rank())) < 2) {
      return false;
    }
    Dims strides = dense_strides(shape);
    for (int axis = 2; axis < shape.rank(); ++axis) strides[axis] *= shape[1];
    strides[1] = 1;
    return relocator_.apply({image.storage, shape, {{strides}, image.storage}});
  }

  Schedule& schedule_;
  Relocator relocator_;
  std::set<int> seen_;
  std::deque<Image> waiting_;
};

}  // namespace

void choose_layouts(Schedule& schedule, Backend& backend) {
  LayoutChooser(schedule, backend).run();
}

}  // namespace kingpost
