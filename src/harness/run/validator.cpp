#include "harness/run/validator.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/cases/case_kind.h"
#include "harness/dumps/npy.h"
#include "harness/timing/stopwatch.h"

namespace kingpost {
namespace {

Failure oracle_fault(const std::exception& error) {
  const bool too_large = status_of(error) == Status::resource_exceeded;
  return {too_large ? Status::resource_exceeded : Status::invalid_reference,
          fmt::format("the reference failed: {}", error.what())};
}

}  // namespace

DrawTraits traits_of(Oracle& oracle) {
  try {
    return oracle.traits();
  } catch (const std::exception& error) {
    throw oracle_fault(error);
  }
}

Validator::Validator(const Case& test_case, Oracle& oracle, StagingArea& staging,
                     Parallel& parallel, DumpFolder& dumps)
    : case_(test_case), oracle_(oracle), staging_(staging), parallel_(parallel), dumps_(dumps) {}

void Validator::load_draw(int draw) {
  forget();
  variation_ = Variation::none;
  try {
    staging_.load(oracle_.draw(draw), parallel_);
  } catch (const std::exception& error) {
    throw oracle_fault(error);
  }
}

bool Validator::load_variation(const VariedInputs& varied, Math math) {
  forget();
  variation_ = varied.variation;
  staging_.load(varied.sources, parallel_);
  return allows(as_staged, math);
}

const Expectation& Validator::last_expectation() {
  const bool was_fast = expectations_.at(static_cast<std::size_t>(Math::fast)) != nullptr;
  return expectation(as_staged, was_fast ? Math::fast : Math::exact);
}

CallInputs Validator::draw_in_secret() {
  const Stopwatch watch;
  std::vector<SourcePtr> sources;
  try {
    sources = oracle_.draw(std::uniform_int_distribution<std::uint64_t>()(secrets_));
  } catch (const std::exception& error) {
    throw oracle_fault(error);
  }
  const auto same = [](const SourcePtr& a, const SourcePtr& b) {
    return have_same_elements(*a, *b);
  };
  if (kind_of(case_).traits().holds_draws &&
      std::ranges::equal(sources, staging_.inputs(as_staged), same)) {
    scale_at_random(sources);
  }
  drawing_seconds_ = std::min(watch.seconds(), drawing_seconds_.value_or(watch.seconds()));
  return std::make_shared<const std::vector<SourcePtr>>(std::move(sources));
}

void Validator::forget() {
  expectations_ = {};
  fault_.reset();
}

const Expectation& Validator::expectation(const CallInputs& call_inputs, Math math) {
  if (call_inputs != expected_) {
    forget();
    expected_ = call_inputs;
  }
  std::shared_ptr<const Expectation>& wanted = expectations_.at(static_cast<std::size_t>(math));
  if (!wanted && !fault_) {
    const Stopwatch watch;
    try {
      wanted = oracle_.expect(staging_.inputs(call_inputs), math, variation_);
    } catch (const std::exception& error) {
      fault_ = oracle_fault(error);
    }
    reference_seconds_ = watch.seconds();
  }
  if (fault_) throw Failure(*fault_);
  return *wanted;
}

bool Validator::allows(const CallInputs& call_inputs, Math math) {
  try {
    return expectation(call_inputs, math).finite();
  } catch (const Failure&) {
    return false;
  }
}

CheckReport Validator::check(const CallInputs& call_inputs, Math math,
                             const std::optional<StatedTypes>& types,
                             std::span<const std::byte> output_bytes) {
  const Expectation& wanted = expectation(call_inputs, math);
  const std::vector<ConstView> outputs = staging_.outputs(output_bytes);
  return types ? wanted.check_as(*types, outputs, parallel_) : wanted.check(outputs, parallel_);
}

std::string Validator::dump(const std::string& who, const CallInputs& call_inputs, Math math,
                            std::span<const std::byte> output_bytes) {
  if (!dumps_.is_wanted()) return "";
  const auto write = [&](const std::filesystem::path& folder) {
    const std::vector<SourcePtr> inputs = staging_.inputs(call_inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      write_npy(folder / (npy_stem(case_.workload.inputs[i].name) + ".npy"), *inputs[i]);
    }
    for (std::size_t i = 0; !output_bytes.empty() && i < case_.workload.outputs.size(); ++i) {
      write_npy(folder / (npy_stem(case_.workload.outputs[i].name) + ".got.npy"),
                *memory_source(staging_.outputs(output_bytes)[i]));
    }
    expectation(call_inputs, math).dump(folder);
  };
  try {
    return "\nthe tensors are saved in " + dumps_.save(case_, who, write).string();
  } catch (const std::exception& error) {
    return fmt::format("\nthe tensors could not be saved: {}", error.what());
  }
}

}  // namespace kingpost
