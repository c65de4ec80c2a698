// Node's methods as messages. wire/link.proto has the encoding.
//
// A connection to a node begins with a call that has a fence. After kDial or kDialPort and their reply, it is
// that stream. After kHello it is a session, on which any number of calls may be under way.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/node.h"

namespace airlock::link {

// Who is calling whom. A node that has heard of a shard's epoch refuses every earlier one.
struct Fence {
  std::string node;
  uint32_t shard = 0;
  int64_t epoch = 0;

  bool operator==(const Fence&) const = default;
};

// These numbers are sent, so new ones go at the end.
enum class Verb {
  kHello,
  kCancel,  // Of the call with the same id, which then gets no reply. Only a create, a prepare or a wait
            // ends.
  kPing,
  kReserve,
  kCreate,
  kPrepare,
  kDial,
  kDialPort,
  kWaitForExit,
  kSetGrant,
  kTakeDecisions,
  kWaitForDecisions,
  kCpuTime,
  kPause,
  kResume,
  kCapture,
  kStop,
  kDestroy,
  kList,
  kStoredBytes,
  kVerifySnapshot,
  kRemoveSnapshot,
};

// Each verb uses the members that its method has parameters for.
struct Call {
  static Call of(Verb verb, SandboxLaunch launch);
  static Call of(const CaptureRequest& request);
  SandboxLaunch launch() const;
  CaptureRequest capture() const;

  uint64_t id = 0;
  Verb verb = Verb::kHello;
  Fence fence;
  SandboxRef sandbox;
  TenantId tenant;
  SnapshotId snapshot;
  egress::Grant grant;
  uint64_t number = 0;  // A port, or how many restores a capture is for.

  std::string template_digest;
  Resources resources;
  Origin origin;
  bool is_builder = false;

  std::optional<SnapshotId> like;
  bool then_pause = false;
  bool disk_only = false;
  bool replaces = false;

  bool operator==(const Call&) const = default;
};

struct Reply {
  Result<> outcome() const { return error ? Result<>{Failure{*error}} : Result<>{}; }

  uint64_t id = 0;
  std::string output;  // Of a prepare. If there is any, another reply follows.
  std::optional<Error> error;
  SandboxId reserved;
  std::vector<Life> lives;
  std::vector<egress::Decision> decisions;
  Duration cpu_time{};
  SnapshotSize size;
  std::map<TenantId, uint64_t> stored_bytes;
};

Result<std::string> encode(const Call& call);
Result<std::string> encode(const Reply& reply);

// A verb of a later version parses, so that it can be refused.
Result<Call> parse_call(std::string_view message);
Result<Reply> parse_reply(std::string_view message);

}  // namespace airlock::link
