// The sandboxes and checkpoints of one agent.
//
// The agent knows them only by names of its own choosing, which mean nothing to the server. So whatever it
// says, it reaches no other sandbox or snapshot, and none of its words becomes part of a policy.
#pragma once

#include <map>
#include <set>

#include "cli/client/api_client.h"

namespace airlock::cli::mcp {

inline constexpr const char* kFirstSandbox = "main";
inline constexpr size_t kMostCheckpoints = 16;  // Of each sandbox.

class Estate {
 public:
  struct Terms {
    json::object create;  // The body of every create.
    size_t most_sandboxes = 0;
    std::optional<std::string> lent;  // The id of a sandbox to be the first, which is never deleted.
  };

  struct Holding {
    std::string id;
    std::map<std::string, std::string> checkpoints;  // Snapshots' ids, by name.
    int64_t egress_seen = 0;                         // The last line of its log that the agent was told of.
  };
  using Held = std::shared_ptr<Holding>;

  Estate(ApiClient& api, Terms terms);

  // The first sandbox is made when it is first named.
  Task<Result<Held>> find(std::string name);
  const std::map<std::string, Held>& all() const { return held_; }

  Task<Result<>> create(std::string name);
  Task<Result<>> fork(std::string parent, std::string name);
  Task<Result<>> remove(std::string name);
  Task<Result<>> checkpoint(std::string sandbox, std::string name);  // Replaces one of that name.
  Task<Result<>> roll_back(std::string sandbox, std::string name);

  // Deletes all that it has made so far, and lets no more be begun.
  Task<Result<>> clear();

 private:
  Result<Held> look_up(const std::string& name) const;
  Result<> check_open() const;
  Result<> check_room_for(const std::string& name) const;
  std::string shown_as(const std::string& name) const;
  json::object labelled(json::object body, const std::string& name) const;
  Task<Result<>> make(std::string name);
  Task<Result<>> discard(std::string path);

  ApiClient& api_;
  Terms terms_;
  std::string label_;  // In the metadata of each sandbox that it makes.
  std::map<std::string, Held> held_;
  std::set<std::string> made_;  // The path at which to delete each. Not by label: people's forks have it too.
  Mutex changing_;              // So that calls at once cannot pass a limit together.
  bool closed_ = false;
};

}  // namespace airlock::cli::mcp
