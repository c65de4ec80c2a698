// The gateway's half of gateway.h.
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <limits>

#include "wire/frame.h"
#include "wire/gateway.h"
#include "wire/gateway.pb.h"

namespace airlock::wire {
namespace {

namespace io = google::protobuf::io;
namespace pb = encoded;
using egress::Decision;

// So that counts can be added up, and stored as signed numbers.
constexpr uint64_t kLargestCount = std::numeric_limits<uint32_t>::max();

Failure nonsense(std::string_view what) { return fail(Code::kUnavailable, "the gateway sent {}", what); }

std::string tamed(std::string_view text) {
  std::string kept{text.substr(0, egress::kLongestDecisionText)};
  std::ranges::replace_if(kept, [](char c) { return c < ' ' || c > '~'; }, '?');
  return kept;
}

void put(const Decisions& decisions, std::string* out) {
  io::StringOutputStream sink{out};
  io::CodedOutputStream stream{&sink};
  for (const Decision& decision : decisions) {
    pb::Decision one;
    one.set_time(Duration{decision.time.time_since_epoch()}.count());
    one.set_kind(static_cast<uint32_t>(decision.kind));
    one.set_outcome(static_cast<uint32_t>(decision.outcome));
    one.set_host(decision.host);
    one.set_port(decision.port);
    one.set_method(decision.method);
    one.set_path(decision.path);
    one.set_rule(decision.rule);
    one.set_detail(decision.detail);
    one.set_count(decision.count);
    stream.WriteVarint32(static_cast<uint32_t>(one.ByteSizeLong()));
    one.SerializeWithCachedSizes(&stream);
  }
}

Result<Decision> decision_from(const std::string& bytes) {
  pb::Decision in;
  if (!in.ParseFromString(bytes) || in.time() < 0 || in.count() == 0 ||
      in.kind() > static_cast<uint32_t>(Decision::Kind::kDropped) ||
      in.outcome() > static_cast<uint32_t>(Decision::Outcome::kFailed) ||
      in.port() > std::numeric_limits<uint16_t>::max()) {
    return nonsense("a malformed decision");
  }
  return Decision{.time = Time{Duration{in.time()}},
                  .kind = static_cast<Decision::Kind>(in.kind()),
                  .outcome = static_cast<Decision::Outcome>(in.outcome()),
                  .host = tamed(in.host()),
                  .port = static_cast<uint16_t>(in.port()),
                  .method = tamed(in.method()),
                  .path = tamed(in.path()),
                  .rule = tamed(in.rule()),
                  .detail = tamed(in.detail()),
                  .count = std::min(in.count(), kLargestCount)};
}

Result<Decisions> decisions_from(const std::string& bytes) {
  const int total = static_cast<int>(bytes.size());
  io::CodedInputStream stream{reinterpret_cast<const uint8_t*>(bytes.data()), total};
  Decisions decisions;
  std::string one;
  while (stream.CurrentPosition() < total) {
    if (decisions.size() == egress::kMostPendingDecisions) return nonsense("too many decisions");
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || size > total || !stream.ReadString(&one, size)) {
      return nonsense("a part of a decision");
    }
    TRY(decisions.emplace_back(), decision_from(one));
  }
  return decisions;
}

}  // namespace

Result<std::string> to_frame(const FromGateway& message) {
  pb::FromGateway out;
  if (const auto* const hello = std::get_if<GatewayHello>(&message)) {
    out.set_hello(hello->build);
  } else if (const auto* const decisions = std::get_if<Decisions>(&message)) {
    put(*decisions, out.mutable_decisions());
  } else if (std::holds_alternative<SetupDone>(message)) {
    out.set_setup_done(true);
  } else {
    out.set_decisions_pending(true);
  }
  std::string frame;
  TRY(append_frame(frame, out));
  return frame;
}

Result<FromGateway> parse_from_gateway(std::string_view body) {
  pb::FromGateway in;
  if (body.size() > kMaxFrameSize || !in.ParseFromArray(body.data(), static_cast<int>(body.size()))) {
    return nonsense("a malformed message");
  }
  switch (in.kind_case()) {
    case pb::FromGateway::kHello:
      return GatewayHello{.build = tamed(in.hello())};
    case pb::FromGateway::kSetupDone:
      return SetupDone{};
    case pb::FromGateway::kDecisionsPending:
      return DecisionsPending{};
    case pb::FromGateway::kDecisions:
      return decisions_from(in.decisions());
    case pb::FromGateway::KIND_NOT_SET:
      break;
  }
  return nonsense("a message of no known kind");
}

}  // namespace airlock::wire
