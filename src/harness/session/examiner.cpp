#include "harness/session/examiner.h"

#include <fmt/core.h>

#include <algorithm>

#include "harness/npy.h"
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

Examiner::Examiner(const Case& test_case, Oracle& oracle, Stage& stage, Parallel& parallel,
                   DumpFolder& dumps)
    : case_(test_case), oracle_(oracle), stage_(stage), parallel_(parallel), dumps_(dumps) {}

void Examiner::load_draw(int draw) {
  forget();
  variation_ = Variation::none;
  try {
    stage_.load(oracle_.draw(draw), parallel_);
  } catch (const std::exception& error) {
    throw oracle_fault(error);
  }
}

bool Examiner::load_variation(const VariedInputs& varied, Math math) {
  forget();
  variation_ = varied.variation;
  stage_.load(varied.sources, parallel_);
  return allows(as_drawn, math);
}

const Expectation& Examiner::last_expectation() {
  const bool was_fast = expectations_.at(static_cast<std::size_t>(Math::fast)) != nullptr;
  return expectation(as_drawn, was_fast ? Math::fast : Math::exact);
}

Variant Examiner::draw_in_secret() {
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
  if (case_.task_file && std::ranges::equal(sources, stage_.inputs(as_drawn), same)) {
    scale_at_random(sources);
  }
  drawing_seconds_ = std::min(watch.seconds(), drawing_seconds_.value_or(watch.seconds()));
  return std::make_shared<const std::vector<SourcePtr>>(std::move(sources));
}

void Examiner::forget() {
  expectations_ = {};
  fault_.reset();
}

const Expectation& Examiner::expectation(const Variant& variant, Math math) {
  if (variant != expected_) {
    forget();
    expected_ = variant;
  }
  std::unique_ptr<Expectation>& wanted = expectations_.at(static_cast<std::size_t>(math));
  if (!wanted && !fault_) {
    const Stopwatch watch;
    try {
      wanted = oracle_.expect(stage_.inputs(variant), math, variation_);
    } catch (const std::exception& error) {
      fault_ = oracle_fault(error);
    }
    reference_seconds_ = watch.seconds();
  }
  if (fault_) throw Failure(*fault_);
  return *wanted;
}

bool Examiner::allows(const Variant& variant, Math math) {
  try {
    return expectation(variant, math).finite();
  } catch (const Failure&) {
    return false;
  }
}

CheckReport Examiner::check(const Variant& variant, Math math,
                            const std::optional<StatedTypes>& types,
                            std::span<const std::byte> output_bytes) {
  const Expectation& wanted = expectation(variant, math);
  const std::vector<ConstView> outputs = stage_.outputs(output_bytes);
  return types ? wanted.check_as(*types, outputs, parallel_) : wanted.check(outputs, parallel_);
}

std::string Examiner::dump(const std::string& who, const Variant& variant, Math math,
                           std::span<const std::byte> output_bytes) {
  if (!dumps_.is_wanted()) return "";
  const auto write = [&](const std::filesystem::path& folder) {
    const std::vector<SourcePtr> inputs = stage_.inputs(variant);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      write_npy(folder / (npy_stem(case_.workload.inputs[i].name) + ".npy"), *inputs[i]);
    }
    for (std::size_t i = 0; !output_bytes.empty() && i < case_.workload.outputs.size(); ++i) {
      write_npy(folder / (npy_stem(case_.workload.outputs[i].name) + ".got.npy"),
                *memory_source(stage_.outputs(output_bytes)[i]));
    }
    expectation(variant, math).dump(folder);
  };
  try {
    return "\nthe tensors are saved in " + dumps_.save(case_, who, write).string();
  } catch (const std::exception& error) {
    return fmt::format("\nthe tensors could not be saved: {}", error.what());
  }
}

}  // namespace kingpost
