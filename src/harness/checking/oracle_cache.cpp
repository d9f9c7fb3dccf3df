#include "harness/checking/oracle_cache.h"

#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "base/dtype.h"
#include "base/shape.h"
#include "harness/files.h"
#include "runtime/machine.h"

namespace kingpost {
namespace {

class RememberingOracle final : public Oracle {
 public:
  RememberingOracle(Case test_case, const OracleCache::Make& make)
      : case_(std::move(test_case)), inner_(make(case_)) {}

  std::vector<SourcePtr> draw(std::uint64_t draw) override {
    constexpr std::uint64_t public_draws = 1024;
    if (draws_.contains(draw)) return draws_[draw];
    std::vector<SourcePtr> sources = inner_->draw(draw);
    if (draw < public_draws && has_room()) {
      draws_[draw] = sources;
      drawn_.insert(digest_of(sources));
    }
    return sources;
  }

  std::shared_ptr<const Expectation> expect(const std::vector<SourcePtr>& inputs, Math math,
                                            Variation variation) override {
    const std::tuple key{digest_of(inputs), math, variation};
    if (expectations_.contains(key)) return expectations_[key];
    std::shared_ptr<const Expectation> wanted = inner_->expect(inputs, math, variation);
    const bool comes_again = variation != Variation::none || drawn_.contains(std::get<0>(key));
    if (comes_again && has_room()) expectations_[key] = wanted;
    return wanted;
  }

  DrawTraits traits() override {
    if (!traits_) traits_ = inner_->traits();
    return *traits_;
  }

  int64_t bytes() const override { return inner_->bytes(); }

 private:
  bool has_room() const { return inner_->bytes() < available_memory() / 8; }

  std::string digest_of(const std::vector<SourcePtr>& inputs) const {
    std::string digests;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (case_.workload.inputs[i].constant) continue;
      const TensorType& type = inputs[i]->type();
      constexpr int64_t block = 1 << 20;
      for (int64_t first = 0, total = element_count(type.shape); first < total; first += block) {
        const int64_t count = std::min(block, total - first);
        std::string bytes(count * element_size(type.dtype), '\0');
        inputs[i]->read(first, count, bytes.data());
        digests += content_digest(bytes);
      }
    }
    return content_digest(digests);
  }

  Case case_;
  std::unique_ptr<Oracle> inner_;
  std::optional<DrawTraits> traits_;
  std::map<std::uint64_t, std::vector<SourcePtr>> draws_;
  std::set<std::string> drawn_;
  std::map<std::tuple<std::string, Math, Variation>, std::shared_ptr<const Expectation>>
      expectations_;
};

}  // namespace

std::shared_ptr<Oracle> OracleCache::get(const Case& test_case, bool has_other_gains,
                                         const Make& make) {
  const Json key{test_case.suite, test_case.name, has_other_gains};
  std::shared_ptr<Oracle>& kept =
      oracles_[key.dump(-1, ' ', false, Json::error_handler_t::replace)];
  if (!kept) kept = std::make_shared<RememberingOracle>(test_case, make);
  return kept;
}

}  // namespace kingpost
