// The whole method of comparing, stopping rules included, on a simulated machine.
#include "harness/timing/rounds.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

namespace kingpost {
namespace {

/// Each is a standard deviation of the logarithm of a time, except the chance of a spike.
struct Noise {
  double placement;
  double round;
  double drift;
  double spike_chance;
};
constexpr Noise no_noise{0, 0, 0, 0};
constexpr Noise quiet_noise{0.01, 0.01, 0.005, 0.02};
constexpr Noise busy_noise{0.02, 0.02, 0.01, 0.05};
/// Too much to settle 2% within the budget. Verdicts may be ambiguous, but not wrong.
constexpr Noise wild_noise{0.025, 0.04, 0.02, 0.1};

class SimulatedMachine {
 public:
  explicit SimulatedMachine(const Noise& noise) : noise_(noise) {}

  double placement_bias() { return std::exp(noise_.placement * normal_(random_)); }

  double disturbance() {
    drift_ = 0.99 * drift_ + noise_.drift * normal_(random_);
    const bool spike = std::bernoulli_distribution(noise_.spike_chance)(random_);
    return std::exp(drift_ + noise_.round * normal_(random_)) * (spike ? 1.8 : 1);
  }

  std::uint64_t seed() { return random_(); }

 private:
  Noise noise_;
  std::mt19937_64 random_{7};
  std::normal_distribution<double> normal_;
  double drift_ = 0;
};

struct SimulatedKernel : Timeable {
  SimulatedKernel(SimulatedMachine& on, double nanoseconds)
      : machine(on), ns(nanoseconds), bias(on.placement_bias()) {}

  bool alive() const override { return rounds < lifetime; }
  Round round() override {
    ++rounds;
    const double seen = ns * bias * machine.disturbance();
    return {seen, seen, std::max(0.004, seen / 1e9)};
  }
  void end_process() override {}
  void renew() override {
    ++renewals;
    bias = machine.placement_bias();
  }
  double call_seconds() const override { return ns / 1e9; }
  double renewal_seconds() const override { return renewal_cost + call_seconds(); }

  SimulatedMachine& machine;
  double ns;
  double bias;
  double renewal_cost = 0.015;
  int lifetime = 1 << 30;
  int rounds = 0;
  int renewals = 0;
};

Comparison gate(SimulatedMachine& machine, SimulatedKernel& subject, SimulatedKernel& baseline,
                double threshold = 0.02) {
  return time_in_rounds({&subject, &baseline}, {{0, 1, true}}, {threshold, {}, machine.seed()})
      .comparisons.at(0);
}

std::map<Verdict, int> tally(SimulatedMachine& machine, double slowdown, int cases,
                             double threshold = 0.02) {
  std::map<Verdict, int> verdicts;
  for (int i = 0; i < cases; ++i) {
    SimulatedKernel subject(machine, 1e5 * slowdown);
    SimulatedKernel baseline(machine, 1e5);
    ++verdicts[gate(machine, subject, baseline, threshold).verdict];
  }
  return verdicts;
}

TEST(Rounds, ABuildAgainstItselfSeldomRaisesAnAlarmOrIsAmbiguous) {
  for (const Noise& noise : {quiet_noise, busy_noise, wild_noise}) {
    SimulatedMachine machine(noise);
    constexpr int cases = 20 * 100;  // 20 runs of a suite of 100.
    auto verdicts = tally(machine, 1, cases);
    EXPECT_LE(verdicts[Verdict::slower] + verdicts[Verdict::faster], 1);
    EXPECT_LE(verdicts[Verdict::ambiguous], noise.round < wild_noise.round ? cases / 5 : cases);
  }
}

TEST(Rounds, FivePercentIsFoundNineTimesInTenInEitherDirection) {
  for (const Noise& noise : {quiet_noise, busy_noise}) {
    SimulatedMachine machine(noise);
    EXPECT_GE(tally(machine, 1.05, 200)[Verdict::slower], 180);
    EXPECT_GE(tally(machine, 1 / 1.05, 200)[Verdict::faster], 180);
  }
}

TEST(Rounds, AChangeWithinTheThresholdIsTheSame) {
  SimulatedMachine machine(quiet_noise);
  EXPECT_EQ(tally(machine, 1.05, 100, 0.1)[Verdict::same], 100);
}

TEST(Rounds, OverwhelmingNoiseIsAmbiguousAndSaysWhatItCouldHaveSeen) {
  SimulatedMachine machine({0.3, 0.3, 0, 0});
  SimulatedKernel subject(machine, 1e5);
  SimulatedKernel baseline(machine, 1e5);
  const Comparison comparison = gate(machine, subject, baseline);
  EXPECT_EQ(comparison.verdict, Verdict::ambiguous);
  EXPECT_GT(comparison.resolution, 0.05);
}

TEST(Rounds, ASuspectThatNewProcessesClearIsNotReported) {
  SimulatedMachine machine(no_noise);
  SimulatedKernel subject(machine, 1e5);
  SimulatedKernel baseline(machine, 1e5);
  subject.renewal_cost = 5;  // Too dear to renew except for a suspect.
  subject.bias = 1.1;
  const Comparison comparison = gate(machine, subject, baseline);
  EXPECT_TRUE(comparison.remeasured);
  EXPECT_EQ(comparison.verdict, Verdict::same);
  EXPECT_EQ(subject.renewals, 1);
}

TEST(Rounds, SlowPagesDoNotStayWithOneSide) {
  // As on Linux, a new process gets the pages that were freed last.
  struct ReusesPages final : SimulatedKernel {
    ReusesPages(SimulatedMachine& host, std::vector<double>& free_list)
        : SimulatedKernel(host, 1e5), freed(free_list) {}

    void end_process() override { freed.push_back(bias); }
    void renew() override {
      bias = freed.back();
      freed.pop_back();
    }

    std::vector<double>& freed;
  };
  SimulatedMachine machine(no_noise);
  std::vector<double> freed;
  ReusesPages subject(machine, freed);
  ReusesPages baseline(machine, freed);
  subject.bias = 1.05;
  const Comparison comparison = gate(machine, subject, baseline);
  EXPECT_NE(comparison.verdict, Verdict::slower);
  EXPECT_NEAR(comparison.speedup, 1, 0.01);
}

TEST(Rounds, TheSpeedupIsTheBaselinesTimeOverTheSubjects) {
  SimulatedMachine machine(no_noise);
  SimulatedKernel subject(machine, 1e5);
  SimulatedKernel peer(machine, 3e5);
  peer.renewal_cost = 2;
  const Comparison comparison =
      time_in_rounds({&subject, &peer}, {{0, 1, false}}, {}).comparisons[0];
  EXPECT_NEAR(comparison.speedup, 3, 1e-9);
  EXPECT_LT(comparison.interval[0], 2.99) << "one placement leaves its bias unknown";
  EXPECT_EQ(comparison.verdict, Verdict::faster);
  EXPECT_EQ(peer.renewals, 0);
}

TEST(Rounds, SamplingStopsWhenTightOrOutOfTime) {
  const auto samples = [](const Noise& noise, double ns, std::optional<double> budget = {}) {
    SimulatedMachine machine(noise);
    SimulatedKernel kernel(machine, ns);
    return time_in_rounds({&kernel}, {}, {.budget_seconds = budget}).samples_ns[0].size();
  };
  EXPECT_EQ(samples(no_noise, 1e5), 12);
  EXPECT_NEAR(samples({0, 1, 0, 0}, 1e5, 1), 250, 3);
  EXPECT_EQ(samples(no_noise, 1.5e9), 3);
  EXPECT_EQ(samples(no_noise, 3e9), 1);
  EXPECT_EQ(samples(no_noise, 120e9), 1);
}

TEST(Rounds, AFixedProtocolCountsItsCallsAndKeepsItsProcesses) {
  SimulatedMachine machine(no_noise);
  SimulatedKernel subject(machine, 1e5);
  SimulatedKernel peer(machine, 120e9);
  const RoundResults results =
      time_in_rounds({&subject, &peer}, {{0, 1, false}}, {.protocol = &kernelbench_protocol});
  EXPECT_EQ(results.samples_ns[0].size(), 100);
  EXPECT_EQ(subject.rounds, 103);
  EXPECT_EQ(peer.rounds, 103);
  EXPECT_EQ(subject.renewals, 0);
}

TEST(Rounds, OneThatFailsDoesNotStopTheOthers) {
  SimulatedMachine machine(no_noise);
  SimulatedKernel subject(machine, 1e5);
  SimulatedKernel failing(machine, 1e5);
  SimulatedKernel other(machine, 2e5);
  failing.lifetime = 1;
  const RoundResults results =
      time_in_rounds({&subject, &failing, &other}, {{0, 1, true}, {0, 2, false}}, {});
  EXPECT_EQ(failing.rounds, 1);
  EXPECT_EQ(results.comparisons[0].rounds, 0);
  EXPECT_EQ(results.comparisons[1].verdict, Verdict::faster);
}

}  // namespace
}  // namespace kingpost
