#include "harness/process/fork_server.h"

#include <nlohmann/json.hpp>

namespace kingpost {

ForkServer::ForkServer(const Command& command, std::string executable)
    : executable_(std::move(executable)), process_(command, executable_) {}

pid_t ForkServer::start(const Command& command, const std::string& scratch,
                        const std::array<int, 4>& descriptors) {
  constexpr Limits importing{.seconds = 300};
  const nlohmann::json request{
      {"arguments", command.argv}, {"keeper", executable_}, {"scratch", scratch}};
  process_.hand_over(descriptors);
  process_.write(request.dump() + "\n", importing);
  return std::stoi(process_.read_line(importing));
}

}  // namespace kingpost
