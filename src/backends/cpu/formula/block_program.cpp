#include "backends/cpu/formula/block_program.h"

#include <utility>

#include "base/memory.h"
#include "ops/scalar/table.h"

namespace kingpost::cpu {
namespace {

/// The buffers are on the stack.
constexpr int64_t all_buffer_bytes = 192 << 10;
/// Long enough to repay the call of a routine, and short enough that a few buffers stay in L1
/// beside the lines that are on their way.
constexpr int64_t buffered_block = 2048;
/// Without buffers, only the f32 sums within a block limit it.
constexpr int64_t unbuffered_block = 8192;

bool is_applied(const Expression::Term& term, Function function) {
  return term.kind == Expression::Term::Kind::apply && term.function == function;
}

}  // namespace

class BlockProgram::Compiler {
 public:
  Compiler(BlockProgram& program, const Expression& expression, std::vector<int> sinks,
           const std::vector<int>& known)
      : program_(program),
        terms_(expression.terms),
        sinks_(std::move(sinks)),
        is_source_(terms_.size()) {
    for (int i = 0; i < count(); ++i) {
      is_source_[i] = terms_[i].kind == Term::Kind::operand ||
                      terms_[i].kind == Term::Kind::result || std::ranges::count(known, i) != 0;
    }
    hold_bytes_as_reals();
    skip_widenings();
    count_uses();
    join_terms();
    count_uses();
    for (int i = 0; i < count(); ++i) {
      if (uses_[i] > 0 && is_source_[i]) program.sources_.push_back(i);
    }
    for (const int source : program.sources_) emit_term(source);
    for (int i = 0; i < count(); ++i) {
      if (uses_[i] > 0 && !is_source_[i]) emit_term(i);
      // What is kept is stored at once, which frees its buffer.
      for (std::ptrdiff_t each = 0; each + 1 < std::ssize(sinks_); ++each) emit_store(each, i);
    }
    if (!sinks_.empty()) emit_store(std::ssize(sinks_) - 1, sinks_.back());
    if (gains_by_registers() && std::ranges::all_of(program.instructions_, is_real)) {
      program.in_registers_.emplace(program.routines_, terms_, uses_, program.sources_, sinks_);
    }
    assign_buffers();
  }

 private:
  using Code = Instruction::Code;

  static bool is_real(const Instruction& instruction) { return !instruction.term.is_integer(); }

  static bool is_long(const Instruction& instruction) {
    return instruction.code == Code::map && traits_of(instruction.term.function).cycles >= 8;
  }

  /// With AVX2, a long function waits for the last vectors of each chunk. One more pass over L1
  /// costs less.
  bool gains_by_registers() const {
    const bool has_long =
        program_.routines_.lanes == 8 && std::ranges::any_of(program_.instructions_, is_long);
    return program_.passes_ > (has_long ? 2 : 1);
  }

  int count() const { return static_cast<int>(terms_.size()); }
  bool is_computed(int i, Function function) const {
    return !is_source_[i] && is_applied(terms_[i], function);
  }
  bool is_conversion(int i) const { return is_computed(i, function_of<scalar::Copy>); }

  bool is_mapped_real(int i) const {
    return terms_[i].dtype == DType::f32 && terms_[i].kind != Term::Kind::reduce &&
           !is_conversion(i);
  }

  /// Bytes that are only converted, on the way in or out, need no detour through 64 bits.
  void hold_bytes_as_reals() {
    for (int i = 0; i < count(); ++i) {
      Term& term = terms_[i];
      if (term.dtype != DType::u8 && term.dtype != DType::i8) continue;
      bool is_read = false;
      bool is_only_widened = true;
      for (int later = i + 1; later < count(); ++later) {
        if (std::ranges::count(terms_[later].arguments, i) == 0) continue;
        is_read = true;
        is_only_widened = is_only_widened && is_conversion(later) && !terms_[later].is_integer();
      }
      const bool is_sink = std::ranges::count(sinks_, i) != 0;
      if (term.kind == Term::Kind::operand && is_only_widened && !is_sink) {
        term.dtype = DType::boolean;  // Which is read into f32 too.
      } else if (is_sink && !is_read && is_conversion(i) && is_mapped_real(term.arguments[0])) {
        std::ranges::replace(sinks_, i, term.arguments[0]);
      }
    }
  }

  /// The routines widen any float as they read it.
  void skip_widenings() {
    const auto skip = [&](int& i) {
      if (i < 0 || !is_conversion(i) || terms_[i].dtype != DType::f32) return;
      if (!terms_[terms_[i].arguments[0]].is_integer()) i = terms_[i].arguments[0];
    };
    for (Term& term : terms_) std::ranges::for_each(term.arguments, skip);
    std::ranges::for_each(sinks_, skip);
  }

  void count_uses() {
    uses_.assign(terms_.size(), 0);
    for (const int sink : sinks_) ++uses_[sink];
    for (int i = count() - 1; i >= 0; --i) {
      for (const int argument : terms_[i].arguments) {
        if (argument >= 0 && uses_[i] > 0 && !is_source_[i]) ++uses_[argument];
      }
    }
  }

  /// A product joins the sum that reads it, and a function the rounding that follows it.
  void join_terms() {
    for (int i = 0; i < count(); ++i) {
      Term& term = terms_[i];
      if (uses_[i] == 0 || term.is_integer()) continue;
      for (int side = 0; side < 2 && is_computed(i, function_of<scalar::Add>); ++side) {
        const int product = term.arguments[side];
        if (!is_computed(product, function_of<scalar::Mul>) || uses_[product] != 1 ||
            terms_[product].dtype != DType::f32) {
          continue;
        }
        term.function = function_of<scalar::Fma>;
        term.arguments = {terms_[product].arguments[0], terms_[product].arguments[1],
                          term.arguments[1 - side]};
      }
      if (!is_conversion(i)) continue;
      const int from = term.arguments[0];
      if (terms_[from].kind == Term::Kind::apply && !is_source_[from] && !is_conversion(from) &&
          terms_[from].dtype == DType::f32 && uses_[from] == 1) {
        term.function = terms_[from].function;
        term.arguments = terms_[from].arguments;
      }
    }
  }

  /// Whether a term is read by a routine, and not only copied.
  bool feeds_routine(int value) const {
    for (int i = value + 1; i < count(); ++i) {
      if (uses_[i] == 0 || is_source_[i] || is_conversion(i)) continue;
      if (std::ranges::count(terms_[i].arguments, value) != 0) return true;
    }
    return false;
  }

  int port_of_sink(std::ptrdiff_t sink) const {
    return static_cast<int>(std::ssize(program_.sources_) + sink);
  }

  void emit_term(int i) {
    const Term& term = terms_[i];
    Instruction instruction{
        .term = term, .held = term.is_integer() ? DType::i64 : term.dtype, .value = i};
    const auto sink = std::ranges::find(sinks_, i) - sinks_.begin();
    if (is_source_[i]) {
      instruction.code = feeds_routine(i) || !term.is_integer() ? Code::load : Code::take;
      instruction.port =
          static_cast<int>(std::ranges::find(program_.sources_, i) - program_.sources_.begin());
      if (!is_float(term.dtype)) {
        charge(term.is_integer() ? 16 : 2);
        program_.converts_sources_ = true;
      }
    } else if (term.kind == Term::Kind::literal) {
      instruction.code = Code::literal;
    } else {
      const bool reduces = term.kind == Term::Kind::reduce;
      instruction.code = reduces ? Code::reduce : is_conversion(i) ? Code::convert : Code::map;
      instruction.arity = reduces ? 1 : arity_of(term.function);
      // The last sink may overwrite a source, so nothing may come after it.
      const bool may_be_direct = sink + 1 < std::ssize(sinks_) ||
                                 (sink + 1 == std::ssize(sinks_) && i == std::ranges::max(sinks_));
      if (reduces || (uses_[i] == 1 && may_be_direct)) instruction.port = port_of_sink(sink);
      charge(term.is_integer() ? 24 : reduces ? 2 : traits_of(term.function).cycles);
    }
    program_.instructions_.push_back(instruction);
  }

  void emit_store(std::ptrdiff_t sink, int value) {
    const auto is_done = [&](const Instruction& each) { return each.port == port_of_sink(sink); };
    if (sinks_[sink] != value || std::ranges::any_of(program_.instructions_, is_done)) return;
    program_.instructions_.push_back({.code = Code::store,
                                      .term = {.arguments = {value, -1, -1}},
                                      .value = -1,
                                      .arity = 1,
                                      .port = port_of_sink(sink)});
    charge(1);
  }

  void charge(int cycles_for_a_vector) {
    ++program_.passes_;
    program_.cycles_ += cycles_for_a_vector / static_cast<double>(program_.routines_.lanes);
  }

  /// A buffer is free again after the last instruction that reads it.
  void assign_buffers() {
    std::vector<Instruction>& instructions = program_.instructions_;
    std::vector<int> last_use(terms_.size());
    for (int index = 0; index < std::ssize(instructions); ++index) {
      const Instruction& instruction = instructions[index];
      for (int a = 0; a < instruction.arity; ++a) last_use[instruction.term.arguments[a]] = index;
    }
    std::vector<int> busy_until{-1};
    for (int index = 0; index < std::ssize(instructions); ++index) {
      Instruction& instruction = instructions[index];
      if (instruction.code == Code::take || instruction.code == Code::literal ||
          instruction.code == Code::store) {
        continue;
      }
      auto free = std::ranges::find_if(busy_until, [&](int last) { return last < index; });
      if (free == busy_until.end()) free = busy_until.insert(free, 0);
      *free =
          std::max<int>(last_use[instruction.value], static_cast<int>(program_.sources_.size()));
      instruction.buffer = static_cast<int>(free - busy_until.begin());
    }
    // Buffers are an odd number of lines apart, so that they fall into different cache sets.
    const int64_t size = std::ranges::any_of(terms_, &Term::is_integer) ? 8 : 4;
    const auto ports = std::ssize(program_.sources_) + std::ssize(sinks_);
    const int64_t buffers = std::max(std::ssize(busy_until), program_.in_registers_ ? ports : 0);
    const int64_t lines = all_buffer_bytes / cache_line / buffers;
    program_.buffer_bytes_ = (lines - 1 + lines % 2) * cache_line;
    program_.capacity_ = program_.buffer_bytes_ / size / 16 * 16 - 16 * chunk_vectors;
  }

  BlockProgram& program_;
  std::vector<Term> terms_;
  std::vector<int> sinks_;
  std::vector<bool> is_source_;
  std::vector<int> uses_;
};

BlockProgram::BlockProgram(const Routines& routines, const Expression& expression,
                           const std::vector<int>& sinks, const std::vector<int>& known)
    : routines_(routines) {
  Compiler(*this, expression, sinks, known);
}

int64_t BlockProgram::best_size(int64_t columns) const {
  const bool is_direct = in_registers_ ? in_registers_->suits(columns)
                                       : passes_ <= 1 && columns >= routines_.short_row();
  return std::min(is_direct && !converts_sources_ ? unbuffered_block : buffered_block, capacity_);
}

const Grid* BlockProgram::loaded(const Grid& source, Grid& buffer, int64_t rows,
                                 int64_t columns) const {
  const bool is_plain = source.dtype == DType::f32 && (source.step == 0 || source.step == 1);
  if (rows > 1 && can_spread(routines_, source, columns) && !source.is_flat(columns)) {
    // Short rows are made dense, so that every term can take the block as one long row.
    buffer.dtype = DType::f32;
    routines_.spread_rows(source, rows, columns, static_cast<float*>(buffer.data));
    return &buffer;
  }
  if (is_plain || source.dtype == DType::i64 || (source.step == 1 && is_float(source.dtype))) {
    return &source;
  }
  // What is broadcast stays so.
  const int64_t own_columns = source.step == 0 ? 1 : columns;
  buffer.pitch = source.pitch == 0 ? 0 : own_columns;
  buffer.step = source.step == 0 ? 0 : 1;
  buffer.dtype = buffer.dtype == DType::i64 ? DType::i64 : DType::f32;
  move_block(routines_, source, buffer, source.pitch == 0 ? 1 : rows, own_columns);
  return &buffer;
}

void BlockProgram::reduce(const Term& term, const Grid& x, const Grid& buffer, const Grid& totals,
                          int64_t rows, int64_t columns) const {
  if (term.is_integer()) return reduce_integers(term.reduction, x, totals, rows, columns);
  if (x.step != 1) move_block(routines_, x, buffer, rows, columns);
  reduce_block(routines_, term.reduction, x.step == 1 ? x : buffer, totals, rows, columns);
}

void BlockProgram::convert(const Term& term, const Grid& x, const Grid& buffer, const Grid* sink,
                           int64_t rows, int64_t columns) const {
  if (sink != nullptr && (term.dtype == sink->dtype || term.dtype == DType::f32)) {
    return move_block(routines_, x, *sink, rows, columns);
  }
  move_block(routines_, x, buffer, rows, columns);
  if (term.dtype != buffer.dtype) {
    wrap_integers(static_cast<int64_t*>(buffer.data), rows * columns, term.dtype);
  }
  if (sink != nullptr) move_block(routines_, buffer, *sink, rows, columns);
}

void BlockProgram::map(const Term& term, const Grid* const* values, const Grid& buffer,
                       const Grid* sink, int64_t rows, int64_t columns) const {
  const bool is_direct =
      sink != nullptr && sink->step == 1 &&
      (sink->dtype == buffer.dtype || (buffer.dtype == DType::f32 && is_float(sink->dtype)));
  const auto& [a, b, c] = term.arguments;
  const MapBlock block{term.function,
                       rows,
                       columns,
                       {values[a], values[b < 0 ? a : b], values[c < 0 ? a : c]},
                       is_direct ? sink : &buffer};
  if (buffer.dtype == DType::i64) {
    map_integers(block, term.dtype);
  } else {
    routines_.map(block);
  }
  if (sink != nullptr && !is_direct) move_block(routines_, buffer, *sink, rows, columns);
}

void BlockProgram::run(const Grid* ports, int64_t rows, int64_t columns) const {
  using Code = Instruction::Code;
  // None is initialised: that would cost more than a short program does.
  alignas(cache_line) std::array<char, all_buffer_bytes> buffers;
  std::array<Grid, most_terms> grids;
  std::array<const Grid*, most_terms> values;
  for (const Instruction& instruction : instructions_) {
    if (in_registers_ && &instruction == &instructions_[sources_.size()]) {
      const RegisterProgram::Buffers spare{&buffers[sources_.size() * buffer_bytes_],
                                           buffer_bytes_};
      if (in_registers_->run(values.data(), ports + sources_.size(), spare, rows, columns)) return;
    }
    const Term& term = instruction.term;
    const Grid* port = instruction.port < 0 ? nullptr : ports + instruction.port;
    const auto x = [&]() -> const Grid& { return *values[term.arguments[0]]; };
    if (instruction.code == Code::store) {
      move_block(routines_, x(), *port, rows, columns);
      continue;
    }
    Grid& own = grids[instruction.value];
    own.data = &buffers[instruction.buffer * buffer_bytes_];
    own.pitch = columns;
    own.step = 1;
    own.dtype = instruction.held;
    own.stream = false;
    values[instruction.value] = &own;
    switch (instruction.code) {
      case Code::take: values[instruction.value] = port; break;
      case Code::load: values[instruction.value] = loaded(*port, own, rows, columns); break;
      case Code::literal:
        own.data = const_cast<void*>(term.is_integer() ? static_cast<const void*>(&term.whole)
                                                       : &term.real);
        own.pitch = own.step = 0;
        break;
      case Code::convert: convert(term, x(), own, port, rows, columns); break;
      case Code::reduce: reduce(term, x(), own, *port, rows, columns); break;
      default: map(term, values.data(), own, port, rows, columns);
    }
  }
}

}  // namespace kingpost::cpu
