// Matmul by register tiles.
//
// A block of the right matrix, a few hundred deep and wide, stays in one core's L2. Strips of the
// left matrix go by it, each staying in L1 while the micro-kernel runs along the block. Sums that
// are not finished wait in scratch memory; a strip's finished sums go through the epilogue while
// they are still in L1, or in their registers if it is only a bias, a residual and a clip. The left
// operand is packed once, which is where its prologue and norm happen. The right is packed just
// before it is used, or when compiling if it is a constant. The tiles prefetch the next strip and
// what the next block is made from, so nothing waits for memory.
//
// If the right matrix is small, or fits the last cache and meets many rows, each thread takes whole
// rows, to which it can apply a softmax or norm while they are in cache. It keeps the blocks that
// it packs. Otherwise the threads pack a slab of rows together, and then take blocks of columns.
#include "backends/cpu/formula/tile_epilogue.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/matmul/blocking.h"
#include "backends/cpu/matmul/right_panels.h"
#include "base/error.h"
#include "base/shape.h"

namespace kingpost::cpu {
namespace {

class TiledMatmul final : public CpuKernel {
 public:
  static Fit fit(const Task& task, const Cpu& cpu) {
    const std::optional<MatmulProblem> p = MatmulProblem::from(task, cpu.routines);
    if (!p) return Fit::none;
    return !p->after || MatmulBlocking::right_is_small(*p, cpu) ? Fit::good : Fit::none;
  }

  TiledMatmul(const Task& task, Cpu& cpu)
      : CpuKernel(cpu),
        p_(MatmulProblem::from(task, cpu.routines).value()),
        blocking_(p_, cpu, choose_limits(task)),
        padded_columns_(round_up(p_.columns, routines_.tile_columns)),
        turn_depth_(turn_depth()),
        prefetches_(choose(task, "prefetch", should_prefetch(task) ? 1 : 0, {0, 1}) != 0),
        stores_directly_(!p_.after && p_.dtype == DType::f32),
        stream_(cpu.should_stream(byte_size(task.output()))),
        held_(cpu.threads()) {
    for (const Factor& right : p_.rights) rights_.emplace_back(p_, right, routines_);
    if (p_.words() > Product::most_shallow_depth && !p_.has_pairs && !p_.rights[0].mxfp4 &&
        (p_.after || stores_directly_)) {
      in_tile_ = TileEpilogue::from(task, p_.columns);
    }
    if (in_tile_ && choose(task, "finishes_in_tile", 1, {0}) == 0) in_tile_.reset();
    const MatmulBlocking& b = blocking_;
    const int64_t left_floats = b.left_in_place ? 0 : checked_mul(b.slab_rows, p_.words());
    left_ = b.by_rows ? thread_areas(left_floats) : shared_area(left_floats);
    right_ = thread_areas(keeps_rights_ ? twins() * padded_columns_ * p_.words()
                                        : b.block_columns * b.block_depth);
    leasts_ = thread_areas(keeps_rights_ ? twins() * b.column_blocks * depth_blocks() : 1);
    sums_ = thread_areas(twins() * b.item_rows * b.block_columns);
    if (p_.computes_left()) left_rows_ = thread_areas(routines_.tile_rows * p_.depth);
    if (p_.after) out_rows_ = thread_areas(b.item_rows * padded_columns_);
  }

  std::string describe() const override {
    return fmt::format("{} x {} {}tiles, blocks {} deep by {} wide, {} rows at a time, by {}{}",
                       routines_.tile_rows, routines_.tile_columns, p_.has_pairs ? "bf16 " : "",
                       blocking_.block_depth * (p_.has_pairs ? 2 : 1), blocking_.block_columns,
                       blocking_.item_rows, blocking_.by_rows ? "rows" : "columns",
                       in_tile_ ? ", finished in the tile" : "");
  }

  bool packs(int operand) const override {
    for (int64_t twin = 0; twin < twins(); ++twin) {
      if (p_.rights[twin].slot.operand == operand) return rights_[twin].is_packed();
    }
    return false;
  }

  int64_t packed_bytes() const override {
    int64_t bytes = 0;
    for (const RightPanels& right : rights_) bytes = checked_add(bytes, right.packed_bytes());
    return bytes;
  }

  void load() override {
    for (RightPanels& right : rights_) right.load(cpu_);
  }

  bool reads_unaligned(int operand) const override { return p_.is_only_right(operand); }

  void enqueue(const Launch& launch) override {
    if (blocking_.by_rows) return run_by_rows(launch);
    for (int64_t matrix = 0; matrix < p_.batches; ++matrix) {
      for (int64_t row = 0; row < p_.rows; row += blocking_.slab_rows) {
        run_slab(launch, matrix, {row, std::min(row + blocking_.slab_rows, p_.rows)});
      }
    }
  }

 private:
  /// Some rows of one matrix of the batch, as one thread works on them.
  struct Piece {
    const Launch& launch;
    int thread;
    int64_t matrix;
    Range rows;
    int64_t skipped;                   ///< Rows of the slab that come before it.
    Prefetcher* left_ahead = nullptr;  ///< When working by rows, for those of the next piece.
    bool holds_rights = false;         ///< Whether the thread packed them for an earlier piece.
    int64_t next_matrix = matrix;      ///< That of the thread's next piece, most likely.
  };

  /// A block of a right matrix.
  struct Block {
    int64_t twin;
    int64_t column_block;
    Range depth;
  };

  struct Panels {
    const float* data;
    int64_t pitch;
    float least;  ///< From `RightPanels::least_in`.
  };

  /// The right matrices that a thread holds packed, by their offsets in the operands.
  struct alignas(held_alignment) Held {
    std::array<int64_t, 2> offsets{};
  };

  MatmulBlocking::Limits choose_limits(const Task& task) {
    const MatmulBlocking::Limits usual = MatmulBlocking::usual_limits(p_, cpu_);
    return {choose(task, "block_depth", usual.block_depth, {128, 192, 256, 384, 512, 768, 1024}),
            choose(task, "l2_sixteenths", usual.l2_sixteenths, {3, 4, 8, 11}),
            choose(task, "slab_rows", usual.slab_rows, {512, 1024, 4096}),
            choose(task, "least_rows", usual.least_rows, {16, 32, 64, 256}),
            choose(task, "prefers_rows", 1, {0}) != 0,
            choose(task, "close_l2s", usual.close_l2s, {0, 8})};
  }

  /// The operand that is prefetched is used up sooner, and needs more turns, if the other is small.
  int64_t turn_depth() const {
    const int64_t for_left =
        blocking_.by_rows ? 4 * padded_columns_ / routines_.tile_columns : INT64_MAX;
    const int64_t usual =
        routines_.turn_depth(blocking_.by_rows ? for_left : blocking_.item_rows / 8);
    // Even easy turns count when another thread shares the core, and tall items need few.
    return std::max(usual, std::min({for_left, blocking_.item_rows / 12, int64_t{32}}) / 4 * 4);
  }

  /// Whether the tensors are too large to count on the caches. Many turns must be more worthwhile.
  bool should_prefetch(const Task& task) const {
    // A model's other weights will have pushed this one out of the last cache.
    const int64_t cached = turn_depth_ < routines_.easy_turn_depth
                               ? cpu_.caches.l3 / 2
                               : std::min(cpu_.caches.l3 / 8, cpu_.caches.l2);
    return p_.words() > Product::most_shallow_depth && bytes_moved(task) > cached;
  }

  int64_t twins() const { return std::ssize(p_.rights); }

  int64_t depth_blocks() const {
    return std::max<int64_t>(ceil_div(p_.words(), blocking_.block_depth), 1);
  }

  Range depth_block(int64_t first) const {
    return {first, std::min(first + blocking_.block_depth, p_.words())};
  }

  /// The wider blocks are spread among the others, so that the threads' shares are even.
  Range column_block(int64_t block) const {
    const int64_t width = routines_.tile_columns;
    const auto edge = [&](int64_t index) {
      return std::min(padded_columns_ / width * index / blocking_.column_blocks * width,
                      p_.columns);
    };
    return {edge(block), edge(block + 1)};
  }

  /// The block that a thread most likely takes after this one.
  Block block_after(const Block& block) const {
    if (block.depth.end < p_.words()) {
      return {block.twin, block.column_block, depth_block(block.depth.end)};
    }
    if (block.twin + 1 < twins()) return {block.twin + 1, block.column_block, depth_block(0)};
    return {0, (block.column_block + 1) % blocking_.column_blocks, depth_block(0)};
  }

  /// The packed left operand is [block of depth][strip][depth][row], so that it is read in order.
  float* strips(const Piece& piece, Range depth) const {
    return left_.at(piece.launch, blocking_.by_rows ? piece.thread : 0) +
           depth.begin * blocking_.slab_rows + piece.skipped * depth.size();
  }

  int64_t slabs_each() const { return ceil_div(p_.rows, blocking_.slab_rows); }

  Range slab_rows(int64_t slab) const {
    const int64_t row = slab % slabs_each() * blocking_.slab_rows;
    return {row, std::min(row + blocking_.slab_rows, p_.rows)};
  }

  /// Spreads the left operand's rows in one slab over the tiles of another.
  Prefetcher prefetch_left(const Launch& launch, int64_t slab) const {
    if (p_.prologue) return {};
    const Range rows = slab_rows(slab);
    const Strided left = p_.strided(launch, p_.left, slab / slabs_each()).from(rows.begin, 0);
    const int64_t tiles = twins() * ceil_div(rows.size(), routines_.tile_rows) *
                          (padded_columns_ / routines_.tile_columns);
    return {left.region(rows.size(), p_.words()), tiles * (p_.words() / turn_depth_)};
  }

  void run_by_rows(const Launch& launch) {
    const int64_t slabs = slabs_each();
    std::ranges::fill(held_, Held{{-1, -1}});
    for_each(blocking_.items, [&](int64_t item, int thread) {
      const Range range = even_part(p_.batches * slabs, blocking_.items, item);
      for (int64_t slab = range.begin; slab < range.end; ++slab) {
        Prefetcher left_ahead = prefetch_left(launch, (slab + 1) % (p_.batches * slabs));
        Piece piece{launch, thread, slab / slabs, slab_rows(slab), 0, &left_ahead};
        piece.holds_rights = !turn_to_rights(piece);
        piece.next_matrix = (slab + 1) / slabs % p_.batches;
        if (!blocking_.left_in_place) pack_left(piece);
        for (int64_t block = 0; block < blocking_.column_blocks; ++block) multiply(piece, block);
        if (p_.after) finish_rows(piece);
      }
      if (stream_) finish_streaming();
    });
  }

  void run_slab(const Launch& launch, int64_t matrix, Range rows) const {
    const auto piece = [&](int thread, Range part) {
      const Range own{rows.begin + part.begin, rows.begin + part.end};
      return Piece{launch, thread, matrix, own, part.begin};
    };
    constexpr int64_t unit = 16;  // Whole strips, and whole cache lines of a transposed operand.
    const int64_t parts =
        cpu_.items_for(static_cast<double>(rows.size() * p_.depth), ceil_div(rows.size(), unit));
    for_each(blocking_.left_in_place ? 0 : parts, [&](int64_t part, int thread) {
      pack_left(piece(thread, even_part(rows.size(), parts, part, unit)));
    });
    for_each(std::ssize(blocking_.slab_items), [&](int64_t index, int thread) {
      const MatmulBlocking::Item& item = blocking_.slab_items[index];
      const Range part = even_part(rows.size(), item.row_parts, item.row_part, routines_.tile_rows);
      if (part.size() > 0) multiply(piece(thread, part), item.column_block);
      if (stream_) finish_streaming();
    });
  }

  void pack_left(const Piece& piece) const {
    const int64_t tile_rows = routines_.tile_rows;
    // Rows that run along the depth are taken a strip at a time, so that they are read in order.
    const bool is_in_order = p_.left.outer_stride == 1 || p_.words() <= blocking_.block_depth;
    const int64_t step = is_in_order && !p_.computes_left() ? piece.rows.size() : tile_rows;
    for (int64_t row = piece.rows.begin; row < piece.rows.end; row += step) {
      const int64_t count = std::min(step, piece.rows.end - row);
      const Strided rows = p_.computes_left()
                               ? compute_left(piece, row, count)
                               : p_.strided(piece.launch, p_.left, piece.matrix).from(row, 0);
      for (Range depth = depth_block(0); depth.size() > 0; depth = depth_block(depth.end)) {
        pack_groups(routines_, rows.from(0, depth.begin), count, depth.size(), tile_rows,
                    strips(piece, depth) + (row - piece.rows.begin) * depth.size(),
                    tile_rows * depth.size());
      }
    }
  }

  Strided compute_left(const Piece& piece, int64_t row, int64_t count) const {
    float* rows = left_rows_.at(piece.launch, piece.thread);
    for (int64_t r = 0; r < count; ++r) {
      float* values = rows + r * p_.depth;
      p_.read_left_row(routines_, piece.launch, piece.matrix, row + r, values);
      if (p_.has_pairs) routines_.convert({values}, {values, DType::bf16}, p_.depth);
    }
    if (p_.has_pairs) return {{rows, DType::bf16}, 2 * p_.depth, 1, true, p_.depth};
    return {{rows}, p_.depth, 1};
  }

  std::array<int64_t, 2> right_offsets(int64_t matrix) const {
    return {offset_of(matrix, p_.batch, p_.rights.front().batch_strides),
            offset_of(matrix, p_.batch, p_.rights.back().batch_strides)};
  }

  /// Whether the piece has other right matrices than the thread's last one had.
  bool turn_to_rights(const Piece& piece) {
    const std::array offsets = right_offsets(piece.matrix);
    return std::exchange(held_[piece.thread].offsets, offsets) != offsets;
  }

  /// Whether a thread's packed blocks serve several of its pieces.
  bool keeps_rights() const {
    return blocking_.by_rows && !std::ranges::all_of(p_.rights, &Factor::is_ready) &&
           (slabs_each() > 1 || (p_.batches > 1 && right_offsets(0) == right_offsets(1)));
  }

  /// Where a thread packs a block.
  Region own_block(const Piece& piece, const Block& block) const {
    const Range columns = column_block(block.column_block);
    const int64_t width = round_up(columns.size(), routines_.tile_columns);
    const int64_t place =
        (block.twin * padded_columns_ + columns.begin) * p_.words() + block.depth.begin * width;
    return {right_.at(piece.launch, piece.thread) + (keeps_rights_ ? place : 0), 1,
            4 * width * block.depth.size()};
  }

  Panels panels(const Piece& piece, const Block& block) const {
    const int64_t width = routines_.tile_columns;
    const Range columns = column_block(block.column_block);
    const RightPanels& right = rights_[block.twin];
    if (const float* whole = right.ready()) {
      return {whole + columns.begin * p_.words() + block.depth.begin * width, width * p_.words(),
              right.least_in(whole, p_.columns, p_.words())};
    }
    auto* own = static_cast<float*>(const_cast<void*>(own_block(piece, block).data));
    const int64_t index =
        (block.twin * blocking_.column_blocks + block.column_block) * depth_blocks() +
        block.depth.begin / blocking_.block_depth;
    float& least = leasts_.at(piece.launch, piece.thread)[keeps_rights_ ? index : 0];
    if (!keeps_rights_ || !piece.holds_rights) {
      right.pack(piece.launch, piece.matrix, columns, block.depth, own);
      least = right.least_in(own, columns.size(), block.depth.size());
    }
    return {own, width * block.depth.size(), least};
  }

  /// The memory that the block after this one will be read from, unless it is in the cache already.
  Region source_after(const Piece& piece, const Block& last) const {
    const Block block = block_after(last);
    const RightPanels& right = rights_[block.twin];
    const bool starts_piece = block.twin == 0 && block.column_block == 0 && block.depth.begin == 0;
    const int64_t matrix = starts_piece ? piece.next_matrix : piece.matrix;
    const bool is_held =
        keeps_rights_ && right.ready() == nullptr &&
        (starts_piece ? right_offsets(matrix) == right_offsets(piece.matrix) : piece.holds_rights);
    if (!is_held) {
      return right.source(piece.launch, matrix, column_block(block.column_block), block.depth);
    }
    const bool stays = twins() * padded_columns_ * p_.words() * 4 <= cpu_.caches.l2 / 2;
    return stays ? Region{} : own_block(piece, block);
  }

  void multiply(const Piece& piece, int64_t column_block) const {
    for (Block block{0, column_block, depth_block(0)};; block = block_after(block)) {
      const bool finishes = block.twin + 1 == twins() && block.depth.end == p_.words();
      multiply_block(piece, block, finishes);
      if (finishes) return;
    }
  }

  void multiply_block(const Piece& piece, const Block& block, bool finishes) const {
    const int64_t tile_rows = routines_.tile_rows;
    const int64_t pitch = blocking_.block_columns;
    const Range columns = column_block(block.column_block);
    const Range depth = block.depth;
    const Panels right = panels(piece, block);
    float* const sums =
        sums_.at(piece.launch, piece.thread) + block.twin * blocking_.item_rows * pitch;

    // Narrow or shallow strips go several at a time, since each is little work.
    const int64_t few_vectors = p_.words() <= Product::most_shallow_depth ? 128 : 4;
    const int64_t step = (p_.columns <= few_vectors * routines_.lanes ? 6 : 1) * tile_rows;
    const int64_t turns = step / tile_rows * ceil_div(columns.size(), routines_.tile_columns) *
                          (depth.size() / turn_depth_);
    Prefetcher a_ahead;
    Prefetcher b_ahead(source_after(piece, block), turns * ceil_div(piece.rows.size(), step));
    Product product{.columns = round_up(columns.size(), routines_.lanes),
                    .depth = depth.size(),
                    .a_strip = tile_rows * depth.size(),
                    .b = right.data,
                    .b_panel = right.pitch,
                    .c_pitch = pitch,
                    .earlier_pitch = pitch,
                    .turn_depth = turn_depth_,
                    .a_ahead = !prefetches_        ? nullptr
                               : blocking_.by_rows ? piece.left_ahead
                                                   : &a_ahead,
                    .b_ahead = &b_ahead};
    const float* left = strips(piece, depth);
    if (blocking_.left_in_place) {
      const Strided rows = p_.strided(piece.launch, p_.left, piece.matrix);
      left = static_cast<const float*>(rows.from(piece.rows.begin, depth.begin).data.data);
      product.a_pitch = rows.outer_stride;
    }
    for (int64_t r = 0; r < piece.rows.size(); r += step) {
      product.rows = std::min(step, piece.rows.size() - r);
      product.a = left + r * (blocking_.left_in_place ? product.a_pitch : depth.size());
      product.pairs = p_.pairing(routines_, product, right.least);
      product.earlier = depth.begin == 0 ? nullptr : sums + r * pitch;
      // Sums that need not wait all use one place, which stays in L1.
      product.c = finishes && depth.begin == 0 ? sums : sums + r * pitch;
      if (prefetches_ && !blocking_.by_rows) a_ahead = {next_strip(product), turns};
      if (finishes) {
        finish_strip(piece, block, columns, r, product, turns);
      } else {
        multiply_strips(block, product);
      }
    }
  }

  void multiply_strips(const Block& block, const Product& product) const {
    routines_.multiply(product);
    if (block.depth.end == p_.words()) rights_[block.twin].restore_scale(product);
  }

  /// Multiplies the last block of some rows, from `row` on, and sends the sums through the
  /// epilogue.
  void finish_strip(const Piece& piece, const Block& block, Range columns, int64_t row,
                    Product product, int64_t turns) const {
    // One tile's sums can lie as the output does, since each row overwrites what the last one
    // spilt.
    const bool is_joined =
        p_.columns <= routines_.tile_columns && block.depth.begin == 0 && twins() == 1 && !p_.after;
    const bool is_whole = !is_joined || columns.size() % routines_.lanes == 0;
    const bool is_direct =
        (p_.epilogue->empty() || in_tile_) && (p_.after || stores_directly_) && is_whole;
    Prefetcher epilogue_ahead;
    if (prefetches_ && !blocking_.by_rows &&
        (!is_direct || p_.epilogue->dense_operand(piece.launch))) {
      epilogue_ahead = {epilogue_region(piece, row, product.rows, columns), turns};
      product.c_ahead = &epilogue_ahead;
    }
    if (is_direct) {
      const Finishing finishing =
          in_tile_ ? in_tile_->at(piece.launch, position(piece, row) / p_.columns, columns.begin)
                   : Finishing{};
      product.finishing = in_tile_ ? &finishing : nullptr;
      product.columns = columns.size();
      product.c = static_cast<float*>(destination(piece, row, columns.begin).data);
      product.c_pitch = p_.after ? padded_columns_ : p_.columns;
      return multiply_strips(block, product);
    }
    if (is_joined) product.c_pitch = p_.columns;
    multiply_strips(block, product);
    const int64_t pitch = blocking_.block_columns;
    const float* first_twin = sums_.at(piece.launch, piece.thread) + row * pitch;
    if (!is_joined && !p_.after) {
      const std::array<const float*, 2> results{block.twin == 0 ? product.c : first_twin,
                                                product.c};
      return p_.epilogue->evaluate(
          piece.launch,
          {position(piece, row) + columns.begin, product.rows, columns.size(), p_.columns, pitch},
          results, destination(piece, row, columns.begin));
    }
    const int64_t together = is_joined ? product.rows : 1;
    for (int64_t i = 0; i < product.rows; i += together) {
      const float* last = product.c + i * pitch;
      const std::array results{block.twin == 0 ? last : first_twin + i * pitch, last};
      p_.epilogue->evaluate(piece.launch, position(piece, row + i) + columns.begin,
                            together * columns.size(), results,
                            destination(piece, row + i, columns.begin));
    }
  }

  Region next_strip(const Product& product) const {
    const int64_t rows = product.rows;
    const int64_t pitch = blocking_.left_in_place ? product.a_pitch : product.depth;
    return {product.a + rows * pitch, rows, product.depth * 4, pitch * 4};
  }

  /// What the epilogue of some rows would wait for longest: an operand as large as the output, or
  /// else the output.
  Region epilogue_region(const Piece& piece, int64_t row, int64_t rows, Range columns) const {
    In first = p_.epilogue->dense_operand(piece.launch);
    if (!first && stream_) return {};
    if (!first) first = {pointer(piece.launch.outputs[0]), p_.dtype};
    const int64_t size = element_size(first.dtype);
    return {(first + (position(piece, row) + columns.begin)).data, rows, columns.size() * size,
            p_.columns * size};
  }

  /// Where one of the piece's rows starts in the output.
  int64_t position(const Piece& piece, int64_t row) const {
    return (piece.matrix * p_.rows + piece.rows.begin + row) * p_.columns;
  }

  Out output(const Piece& piece, int64_t row) const {
    return Out{pointer(piece.launch.outputs[0]), p_.dtype, stream_}.in_runs_of(p_.columns) +
           position(piece, row);
  }

  /// Where the epilogue's results go.
  Out destination(const Piece& piece, int64_t row, int64_t column) const {
    if (!p_.after) return output(piece, row) + column;
    return {out_rows_.at(piece.launch, piece.thread) + row * padded_columns_ + column};
  }

  void finish_rows(const Piece& piece) const {
    for (int64_t r = 0; r < piece.rows.size(); ++r) {
      float* row = out_rows_.at(piece.launch, piece.thread) + r * padded_columns_;
      p_.after->apply(piece.launch, {row}, row, output(piece, r));
    }
  }

  MatmulProblem p_;
  MatmulBlocking blocking_;
  int64_t padded_columns_;
  int64_t turn_depth_;
  bool prefetches_;
  bool keeps_rights_ = keeps_rights();
  bool stores_directly_;
  bool stream_;
  std::optional<TileEpilogue> in_tile_;
  std::vector<Held> held_;
  std::vector<RightPanels> rights_;
  Area left_, right_, leasts_, sums_, left_rows_, out_rows_;
};

}  // namespace

KernelEntry tiled_matmul_kernel() {
  return KernelEntry::of<TiledMatmul>("matmul.tiled", MatmulProblem::features);
}

}  // namespace kingpost::cpu
