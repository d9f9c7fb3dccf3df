#include "backends/cpu/formula/block_program.h"

#include <cstdlib>
#include <utility>

#include "base/memory.h"
#include "ops/scalar/table.h"

namespace kingpost::cpu {
namespace {

/// The buffers are on the stack.
constexpr int64_t all_buffer_bytes = 96 << 10;
/// Long enough to repay the call of a routine, and short enough that a few buffers stay in L1 beside
/// the lines that are on their way.
const int64_t usual_block = std::getenv("KP_BLOCK") ? std::atoi(std::getenv("KP_BLOCK")) : 1024;

bool is_applied(const Expression::Term& term, Function function) {
  return term.kind == Expression::Term::Kind::apply && term.function == function;
}

}  // namespace

class BlockProgram::Compiler {
 public:
  Compiler(BlockProgram& program, const Expression& expression, std::vector<int> sinks,
           const std::vector<int>& known)
      : program_(program), terms_(expression.terms), sinks_(std::move(sinks)), is_source_(terms_.size()) {
    for (int i = 0; i < count(); ++i) {
      is_source_[i] = terms_[i].kind == Term::Kind::operand || terms_[i].kind == Term::Kind::result ||
                      std::ranges::count(known, i) != 0;
    }
    skip_widenings();
    count_uses();
    join_terms();
    count_uses();
    for (int i = 0; i < count(); ++i) {
      if (uses_[i] > 0 && is_source_[i]) program.sources_.push_back(i);
    }
    for (int i = 0; i < count(); ++i) {
      if (uses_[i] > 0) emit_term(i);
    }
    emit_stores();
    assign_buffers();
  }

 private:
  using Code = Instruction::Code;

  int count() const { return static_cast<int>(terms_.size()); }
  bool is_computed(int i, Function function) const { return !is_source_[i] && is_applied(terms_[i], function); }
  bool is_conversion(int i) const { return is_computed(i, function_of<scalar::Copy>); }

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
        if (!is_computed(product, function_of<scalar::Mul>) || uses_[product] != 1 || terms_[product].dtype != DType::f32) continue;
        term.function = function_of<scalar::Fma>;
        term.arguments = {terms_[product].arguments[0], terms_[product].arguments[1], term.arguments[1 - side]};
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
    Instruction instruction{.term = term, .value = i};
    const auto sink = std::ranges::find(sinks_, i) - sinks_.begin();
    if (is_source_[i]) {
      instruction.code = feeds_routine(i) ? Code::load : Code::take;
      instruction.port = static_cast<int>(std::ranges::find(program_.sources_, i) - program_.sources_.begin());
      if (!is_float(term.dtype)) charge(term.is_integer() ? 16 : 2);
    } else if (term.kind == Term::Kind::literal) {
      instruction.code = Code::literal;
    } else {
      const bool reduces = term.kind == Term::Kind::reduce;
      instruction.code = reduces ? Code::reduce : is_conversion(i) ? Code::convert : Code::map;
      instruction.arity = reduces ? 1 : arity_of(term.function);
      // The last sink may overwrite a source, so nothing may come after it.
      const bool may_be_direct = sink + 1 < std::ssize(sinks_) || (sink + 1 == std::ssize(sinks_) && i == std::ranges::max(sinks_));
      if (reduces || (uses_[i] == 1 && may_be_direct)) instruction.port = port_of_sink(sink);
      charge(term.is_integer() ? 24 : reduces ? 2 : traits_of(term.function).cycles);
    }
    program_.instructions_.push_back(instruction);
    // What is kept is stored at once, which frees its buffer.
    for (std::ptrdiff_t each = 0; each + 1 < std::ssize(sinks_); ++each) emit_store(each, i);
  }

  void emit_store(std::ptrdiff_t sink, int value) {
    const auto is_done = [&](const Instruction& each) { return each.port == port_of_sink(sink); };
    if (sinks_[sink] != value || std::ranges::any_of(program_.instructions_, is_done)) return;
    program_.instructions_.push_back({.code = Code::store, .term = {.arguments = {value, -1, -1}}, .value = -1, .arity = 1, .port = port_of_sink(sink)});
    charge(1);
  }

  void emit_stores() {
    if (!sinks_.empty()) emit_store(std::ssize(sinks_) - 1, sinks_.back());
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
      if (instruction.code == Code::take || instruction.code == Code::literal || instruction.code == Code::store) continue;
      auto free = std::ranges::find_if(busy_until, [&](int last) { return last < index; });
      if (free == busy_until.end()) free = busy_until.insert(free, 0);
      *free = last_use[instruction.value];
      instruction.buffer = static_cast<int>(free - busy_until.begin());
    }
    // Buffers are an odd number of lines apart, so that they fall into different cache sets.
    const int64_t size = std::ranges::any_of(terms_, &Term::is_integer) ? 8 : 4;
    const int64_t lines = all_buffer_bytes / cache_line / std::ssize(busy_until);
    program_.buffer_bytes_ = (lines - 1 + lines % 2) * cache_line;
    program_.capacity_ = program_.buffer_bytes_ / size / 16 * 16;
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

int64_t BlockProgram::best_size() const {
  return std::min(passes_ <= 1 ? 8 * usual_block : usual_block, capacity_);
}

Grid BlockProgram::loaded(const Grid& source, const Grid& buffer, int64_t rows, int64_t columns) const {
  const bool is_readable = source.dtype == DType::i64 || (source.step == 1 && is_float(source.dtype)) ||
                           (source.step == 0 && source.dtype == DType::f32);
  if (is_readable) return source;
  // What is broadcast stays so.
  const int64_t own_columns = source.step == 0 ? 1 : columns;
  const Grid own{buffer.data, source.pitch == 0 ? 0 : own_columns, source.step == 0 ? 0 : 1,
                 is_integer(source.dtype) ? DType::i64 : DType::f32, false};
  move_block(routines_, source, own, source.pitch == 0 ? 1 : rows, own_columns);
  return own;
}

void BlockProgram::map(const Instruction& instruction, const Grid* values, const Grid& out,
                       int64_t rows, int64_t columns) const {
  MapBlock block;  // NOLINT(*-member-init): arguments that are not used stay as they are.
  bool is_flat = out.is_flat(columns);
  for (int a = 0; a < instruction.arity; ++a) {
    block.arguments[a] = values[instruction.term.arguments[a]];
    is_flat = is_flat && block.arguments[a].is_flat(columns);
  }
  block.function = instruction.term.function;
  block.rows = is_flat ? 1 : rows;
  block.columns = is_flat ? rows * columns : columns;
  block.out = out;
  if (out.stream && block.rows > 1) block.out.stream = Out{out.data, out.dtype, true}.in_runs_of(columns).stream;
  if (instruction.term.is_integer()) return map_integers(block, instruction.term.dtype);
  routines_.map(block);
}

void BlockProgram::reduce(const Term& term, Grid x, const Grid& buffer, const Grid& totals,
                          int64_t rows, int64_t columns) const {
  if (term.is_integer()) return reduce_integers(term.reduction, x, totals, rows, columns);
  if (x.step != 1) move_block(routines_, std::exchange(x, buffer), buffer, rows, columns);
  const auto routine = totals.step == 0 ? routines_.reduce_rows : routines_.reduce_columns;
  routine({term.reduction, rows, columns, x, static_cast<double*>(totals.data)});
}

void BlockProgram::run(const Grid* ports, int64_t rows, int64_t columns) const {
  using Code = Instruction::Code;
  // Neither is initialised: that would cost more than a short program does.
  alignas(cache_line) std::array<char, all_buffer_bytes> buffers;
  std::array<Grid, most_terms> values;
  for (const Instruction& instruction : instructions_) {
    const Term& term = instruction.term;
    const DType held = term.is_integer() ? DType::i64 : term.dtype;
    const Grid buffer{&buffers[instruction.buffer * buffer_bytes_], columns, 1, held, false};
    const Grid* port = instruction.port < 0 ? nullptr : ports + instruction.port;
    switch (instruction.code) {
      case Code::take: values[instruction.value] = *port; break;
      case Code::load: values[instruction.value] = loaded(*port, buffer, rows, columns); break;
      case Code::literal: {
        const void* number = term.is_integer() ? static_cast<const void*>(&term.whole) : &term.real;
        values[instruction.value] = grid_of(In{number, held}, 0, 0);
        break;
      }
      case Code::store: move_block(routines_, values[term.arguments[0]], *port, rows, columns); break;
      case Code::reduce: reduce(term, values[term.arguments[0]], buffer, *port, rows, columns); break;
      case Code::convert:
        if (port != nullptr && (term.dtype == port->dtype || term.dtype == DType::f32)) {
          move_block(routines_, values[term.arguments[0]], *port, rows, columns);
          break;
        }
        move_block(routines_, values[term.arguments[0]], buffer, rows, columns);
        values[instruction.value] = buffer;
        if (term.dtype != held) wrap_integers(static_cast<int64_t*>(buffer.data), rows * columns, term.dtype);
        if (port != nullptr) move_block(routines_, buffer, *port, rows, columns);
        break;
      case Code::map:
        if (port != nullptr && port->step == 1 && (port->dtype == held || (held == DType::f32 && is_float(port->dtype)))) {
          map(instruction, values.data(), *port, rows, columns);
          break;
        }
        map(instruction, values.data(), buffer, rows, columns);
        values[instruction.value] = buffer;
        if (port != nullptr) move_block(routines_, buffer, *port, rows, columns);
    }
  }
}

}  // namespace kingpost::cpu
