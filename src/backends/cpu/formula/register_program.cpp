#include "backends/cpu/formula/register_program.h"

#include <array>
#include <map>
#include <span>
#include <tuple>

#include "backends/cpu/formula/grids.h"
#include "base/memory.h"
#include "ops/scalar/table.h"

namespace kingpost::cpu {

/// Takes the terms in order. The registers hold the latest, which goes to a temporary only if some
/// later term needs it from there.
class RegisterProgram::Compiler {
 public:
  Compiler(RegisterProgram& program, const std::vector<Term>& terms, std::vector<int> uses,
           const std::vector<int>& sources, const std::vector<int>& sinks)
      : program_(program),
        codes_(program.routines_.in_registers),
        terms_(terms),
        uses_(std::move(uses)) {
    for (const int source : sources) {
      homes_[source] = bind({.kind = Kind::source, .index = source, .dtype = terms[source].dtype});
      if (terms[source].kind == Term::Kind::operand) emit(codes_.prefetch, homes_[source]);
    }
    for (int i = 0; i < std::ssize(terms); ++i) {
      if (uses_[i] > 0 && !homes_.contains(i)) compute(i, sinks);
      for (int sink = 0; sink + 1 < std::ssize(sinks); ++sink) {
        if (sinks[sink] == i) write(i, sink);
      }
    }
    write(sinks.back(), static_cast<int>(sinks.size()) - 1);
    emit(codes_.finish, 0);
  }

 private:
  using Kind = Binding::Kind;

  int bind(const Binding& binding) {
    program_.bindings_.push_back(binding);
    return static_cast<int>(program_.bindings_.size()) - 1;
  }

  void emit(ChunkStep::Code code, int first, int second = 0) {
    program_.steps_.push_back({code, first, second});
  }

  bool is_wide(int term) const {
    const auto home = homes_.find(term);
    return home != homes_.end() && element_size(program_.bindings_[home->second].dtype) != 2;
  }

  /// Gives the term in the registers a home in f32, if it has none.
  void spill() {
    if (!is_wide(held_)) emit(codes_.store, homes_[held_] = bind({}));
  }

  void hold(int term) {
    if (held_ == term) return;
    if (held_ >= 0 && uses_[held_] > 0 && !homes_.contains(held_)) spill();
    emit(codes_.load, homes_.at(term));
    held_ = term;
  }

  void compute(int index, const std::vector<int>& sinks) {
    const Term& term = terms_[index];
    if (term.kind == Term::Kind::literal) {
      homes_[index] = bind({.kind = Kind::literal, .number = term.real});
    } else if (term.kind == Term::Kind::reduce) {
      const auto sink = static_cast<int>(std::ranges::find(sinks, index) - sinks.begin());
      hold(term.arguments[0]);
      --uses_[held_];
      emit(codes_.reduce(term.reduction),
           bind({.kind = Kind::total, .index = sink, .reduction = term.reduction}));
      uses_[index] = 0;
    } else {
      apply(term);
      held_ = index;
      if (term.dtype == DType::f32) return;
      const int rounded = bind({.dtype = term.dtype});
      emit(codes_.store, rounded);
      emit(codes_.load, rounded);
    }
  }

  void apply(const Term& term) {
    const std::span arguments = std::span(term.arguments).first(arity_of(term.function));
    int own = arguments.front();
    for (const int argument : arguments) {
      if (!is_wide(argument) && is_wide(own)) own = argument;
    }
    if (std::ranges::count(arguments, held_) != 0) own = held_;
    // A function reads only f32 from memory.
    for (const int argument : arguments) {
      if (argument == own || is_wide(argument)) continue;
      hold(argument);
      spill();
    }
    hold(own);
    int from_chunk = 0;
    for (int a = 0; a < std::ssize(arguments); ++a) from_chunk |= arguments[a] == own ? 1 << a : 0;
    if (codes_.map(term.function, from_chunk) == nullptr) {
      spill();
      from_chunk &= -from_chunk;
    }
    std::vector<int> streams;
    for (int a = 0; a < std::ssize(arguments); ++a) {
      if ((from_chunk >> a & 1) == 0) streams.push_back(homes_.at(arguments[a]));
      --uses_[arguments[a]];
    }
    if (uses_[own] > 0 && !homes_.contains(own)) spill();
    streams.resize(2);
    if (term.function != function_of<scalar::Copy>) {
      emit(codes_.map(term.function, from_chunk), streams[0], streams[1]);
    }
  }

  void write(int term, int sink) {
    if (uses_[term] == 0) return;  // A reduction, which is done.
    hold(term);
    --uses_[term];
    emit(codes_.store, bind({.kind = Kind::sink, .index = sink}));
  }

  RegisterProgram& program_;
  const RegisterRoutines& codes_;
  const std::vector<Term>& terms_;
  /// Those still to come.
  std::vector<int> uses_;
  /// The stream that has each term, if one does.
  std::map<int, int> homes_;
  int held_ = -1;
};

RegisterProgram::RegisterProgram(const Routines& routines, const std::vector<Term>& terms,
                                 const std::vector<int>& uses, const std::vector<int>& sources,
                                 const std::vector<int>& sinks)
    : routines_(routines), chunk_(chunk_vectors * routines.lanes) {
  Compiler(*this, terms, uses, sources, sinks);
}

namespace {

using Role = ChunkStream::Role;

bool is_writable(const Grid& sink) { return sink.step == 1 && is_float(sink.dtype); }

void point(ChunkStream& stream, const Grid& grid, Role role) {
  stream.data = static_cast<char*>(grid.data);
  stream.pitch_bytes = grid.pitch * element_size(grid.dtype);
  stream.role = role;
  stream.dtype = grid.dtype;
  stream.streams = grid.stream;
}

}  // namespace

bool RegisterProgram::run(const Grid* const* values, const Grid* sinks, Buffers buffers,
                          int64_t rows, int64_t columns) const {
  using Kind = Binding::Kind;
  const auto is_flat = [&](const Binding& binding) {
    if (binding.kind == Kind::source) return values[binding.index]->is_flat(columns);
    return binding.kind != Kind::sink || !is_writable(sinks[binding.index]) ||
           sinks[binding.index].is_flat(columns);
  };
  // Short rows can be taken as one. What is to be reduced is then stored, and reduced afterwards.
  const bool joins_rows = !suits(columns);
  if (std::ssize(bindings_) > most_streams) return false;
  if (joins_rows && !(suits(rows * columns) && std::ranges::all_of(bindings_, is_flat))) {
    return false;
  }

  // For a sink that the steps cannot write themselves: the grid that they write, and its size.
  const auto stand_in = [&](const Binding& binding) {
    const bool is_total =
        binding.kind == Kind::total && !joins_rows && !has_runs(sinks[binding.index]);
    const bool by_row = is_total && sinks[binding.index].step == 0;
    const int64_t own_columns = by_row ? routines_.lanes : columns;
    const bool by_column = is_total && !by_row;
    const Grid grid{buffers.data + binding.index * buffers.pitch_bytes, by_column ? 0 : own_columns,
                    1, DType::f32, false};
    return std::tuple(grid, by_column ? 1 : rows, own_columns,
                      by_row      ? Role::row_total
                      : by_column ? Role::column_totals
                                  : Role::output);
  };
  const auto has_stand_in = [&](const Binding& binding) {
    return binding.kind == Kind::total ||
           (binding.kind == Kind::sink && !is_writable(sinks[binding.index]));
  };

  // NOLINTBEGIN(*-member-init)
  std::array<ChunkStream, most_streams> streams;
  alignas(cache_line) std::array<float, std::size_t{most_streams} * chunk_vectors * 16> spare;
  // NOLINTEND(*-member-init)
  ChunkStream* stream = streams.data();
  for (const Binding& binding : bindings_) {
    if (has_stand_in(binding)) {
      const auto [grid, own_rows, own_columns, role] = stand_in(binding);
      point(*stream, grid, role);
      if (role != Role::output) {
        std::fill_n(static_cast<float*>(grid.data), own_rows * own_columns,
                    static_cast<float>(identity_of(binding.reduction)));
      }
    } else if (binding.kind == Kind::sink) {
      point(*stream, sinks[binding.index], Role::output);
    } else if (binding.kind == Kind::source) {
      point(*stream, *values[binding.index],
            values[binding.index]->step == 0 ? Role::number : Role::input);
    } else {
      point(*stream, grid_of(In{&binding.number, binding.dtype}, 0),
            binding.kind == Kind::literal ? Role::number : Role::temporary);
    }
    ++stream;
  }
  routines_.in_registers.run(steps_.data(), streams.data(), static_cast<int>(bindings_.size()),
                             spare.data(), joins_rows ? 1 : rows,
                             joins_rows ? rows * columns : columns);

  for (const Binding& binding : bindings_) {
    if (!has_stand_in(binding)) continue;
    const auto [grid, own_rows, own_columns, role] = stand_in(binding);
    const Grid& sink = sinks[binding.index];
    if (binding.kind == Kind::sink) {
      move_block(routines_, grid, sink, rows, columns);
    } else {
      reduce_block(routines_, binding.reduction, grid, sink, own_rows, own_columns);
    }
  }
  return true;
}

}  // namespace kingpost::cpu
