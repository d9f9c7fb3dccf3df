#include "harness/process/freezer.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "harness/process/process.h"
#include "harness/process/process_table.h"

namespace kingpost {
namespace {

constexpr Limits no_hurry{60};

char state_of(pid_t process) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), line);
  return line.empty() ? 'X' : line.at(line.rfind(')') + 2);
}

TEST(Freezer, StopsAndResumesAnOrphanInAnotherSession) {
  Process process(
      {{"sh", "-c",
        "read go <&3; (setsid sh -c 'echo $$ >&3; while :; do :; done' &); read end <&3"}},
      KINGPOST_COMMAND);
  Freezer freezer(process.keeper(), process.id());
  freezer.freeze();
  freezer.thaw();
  process.write("\n", no_hurry);
  const pid_t orphan = std::stoi(process.read_line(no_hurry));
  freezer.freeze();
  EXPECT_EQ(state_of(process.id()), 'T');
  EXPECT_EQ(state_of(orphan), 'T');
  freezer.thaw();
  EXPECT_NE(state_of(orphan), 'T');
}

TEST(Freezer, CatchesAProcessThatKeepsMovingToNewNumbers) {
  const std::string hop = R"(
import os
os.write(3, b"\n")
if os.fork():
    os.read(3, 1)
while not os.fork():
    os.setsid()
os._exit(0)
)";
  Process process({{"python3", "-S", "-c", hop}}, KINGPOST_COMMAND);
  Freezer freezer(process.keeper(), process.id());
  process.read_line(no_hurry);
  for (int round = 0; round < 20; ++round) {
    freezer.freeze();
    for (const pid_t each : descendants_of(process.keeper())) {
      const char state = state_of(each);
      EXPECT_TRUE(state != 'R' && state != 'S') << state;
    }
    freezer.thaw();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  freezer.freeze();
}

TEST(Freezer, StopsAChildWhoseFirstThreadHasEnded) {
  const std::string headless = R"py(
import ctypes, os, threading
if os.fork():
    os.read(3, 1)
os.setsid()
def spin():
    while open("/proc/self/stat").read().rpartition(")")[2].split()[0] != "Z":
        pass
    os.write(3, b"%d\n" % threading.get_native_id())
    while True:
        pass
threading.Thread(target=spin).start()
ctypes.CDLL(None).syscall({"x86_64": 60, "aarch64": 93}[os.uname().machine], 0)
)py";
  Process process({{"python3", "-S", "-c", headless}}, KINGPOST_COMMAND);
  Freezer freezer(process.keeper(), process.id());
  const pid_t thread = std::stoi(process.read_line(no_hurry));
  freezer.freeze();
  EXPECT_EQ(state_of(thread), 'T');
}

TEST(Freezer, NoticesAProcessThatRanAndStoppedAgain) {
  Process process({{"sh", "-c", "echo >&3; read go <&3; echo >&3; kill -STOP $$; read end <&3"}},
                  KINGPOST_COMMAND);
  Freezer freezer(process.keeper(), process.id());
  process.read_line(no_hurry);
  freezer.freeze();
  process.write("\n", no_hurry);
  kill(process.id(), SIGCONT);
  process.read_line(no_hurry);
  while (state_of(process.id()) != 'T') std::this_thread::yield();
  EXPECT_GT(freezer.refreeze().value_or(0), 0);
}

}  // namespace
}  // namespace kingpost
