#include "harness/process/interrupt.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>

namespace kingpost {
namespace {

void interrupt_endless_work() {
  catch_interrupts();
  within_deadline([] { return 42; },
                  [] {
                    std::raise(SIGINT);
                    for (;;) pause();
                  });
}

TEST(InterruptDeathTest, WorkThatNeverLooksIsEndedWithTheConclusion) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(interrupt_endless_work(), ::testing::ExitedWithCode(42), "");
}

}  // namespace
}  // namespace kingpost
