#include "link/calls.h"

#include <limits>

#include "link/encoding.h"
#include "wire/frame.h"
#include "wire/gateway.h"

namespace airlock::link {
namespace {

using link::get;
using link::put;

std::string bytes_of(const Uuid& id) { return {id.bytes.begin(), id.bytes.end()}; }

// One that was not sent is all zeros.
Result<Uuid> uuid_from(const std::string& bytes) {
  Uuid id;
  if (!bytes.empty() && bytes.size() != id.bytes.size()) return malformed();
  std::ranges::copy(bytes, id.bytes.begin());
  return id;
}

// Grants and decisions travel as they do to and from a gateway.
template <typename Message>
Result<std::string> as_for_a_gateway(const Message& message) {
  TRY(const std::string frame, wire::to_frame(message));
  return frame.substr(sizeof(wire::FrameHeader));
}

Result<std::string> bytes_of(const egress::Grant& grant) {
  if (grant == egress::Grant{}) return "";
  return as_for_a_gateway(wire::ToGateway{wire::GatewaySetup{.grant = grant}});
}

Result<egress::Grant> grant_from(const std::string& bytes) {
  if (bytes.empty()) return egress::Grant{};
  TRY(wire::ToGateway message, wire::parse_to_gateway(bytes));
  auto* const setup = std::get_if<wire::GatewaySetup>(&message);
  if (setup == nullptr) return malformed();
  return std::move(setup->grant);
}

Result<wire::Decisions> decisions_from(const std::string& bytes) {
  if (bytes.empty()) return wire::Decisions{};
  TRY(wire::FromGateway message, wire::parse_from_gateway(bytes));
  auto* const decisions = std::get_if<wire::Decisions>(&message);
  if (decisions == nullptr) return malformed();
  return std::move(*decisions);
}

void put(SandboxRef sandbox, pb::Ref* out) {
  out->set_id(bytes_of(sandbox.id.uuid));
  out->set_generation(sandbox.generation);
}

Result<SandboxRef> get(const pb::Ref& in) {
  TRY(const Uuid id, uuid_from(in.id()));
  return SandboxRef{{id}, in.generation()};
}

Result<> put(const ReleaseImage& release, pb::Release* out) {
  out->set_name(release.name);
  out->set_layer(bytes_of(release.layer.uuid));
  put(release.startup.start, out->mutable_start());
  put(release.startup.ready, out->mutable_ready());
  put(release.startup.rehearse, out->mutable_rehearse());
  TRY(*out->mutable_grant(), bytes_of(release.grant));
  return {};
}

Result<> put(const Origin& origin, pb::Launch* out) {
  if (const auto* const snapshot = std::get_if<FromSnapshot>(&origin)) {
    out->set_from_snapshot(bytes_of(snapshot->id.uuid));
    out->set_disk_only(snapshot->disk_only);
  } else if (const auto* const disk = std::get_if<FromDisk>(&origin)) {
    out->set_from_disk(disk->generation);
  } else if (const auto& release = std::get<FromTemplate>(origin).release) {
    return put(*release, out->mutable_from_release());
  } else {
    out->set_from_base(true);
  }
  return {};
}

Result<Origin> origin_from(const pb::Launch& in) {
  if (in.origin_case() == pb::Launch::kFromBase) return FromTemplate{};
  if (in.origin_case() == pb::Launch::kFromDisk) return FromDisk{in.from_disk()};
  if (in.origin_case() == pb::Launch::kFromSnapshot) {
    TRY(const Uuid id, uuid_from(in.from_snapshot()));
    return FromSnapshot{{id}, in.disk_only()};
  }
  if (!in.has_from_release()) return malformed();
  const pb::Release& from = in.from_release();
  ReleaseImage release{.name = from.name(),
                       .startup = {get(from.start()), get(from.ready()), get(from.rehearse())}};
  TRY(release.layer.uuid, uuid_from(from.layer()));
  TRY(release.grant, grant_from(from.grant()));
  return FromTemplate{std::move(release)};
}

void put(const Error& error, pb::Fault* out) {
  out->set_code(static_cast<uint32_t>(error.code));
  out->set_message(error.message);
  for (const auto& [key, value] : error.details) {
    out->add_details(key);
    out->add_details(value);
  }
}

Error get(const pb::Fault& in) {
  Error error{.code = static_cast<Code>(std::min(in.code(), static_cast<uint32_t>(Code::kInternal))),
              .message = in.message()};
  for (int at = 0; at + 1 < in.details_size(); at += 2)
    error.details.push_back({in.details(at), in.details(at + 1)});
  return error;
}

Result<std::string> serialise(const google::protobuf::MessageLite& message) {
  if (message.ByteSizeLong() <= kLargestMessage) return message.SerializeAsString();
  return fail(Code::kTooLarge, "a message to another machine is larger than {} bytes", kLargestMessage);
}

}  // namespace

Call Call::of(Verb verb, SandboxLaunch launch) {
  return {.verb = verb,
          .sandbox = launch.sandbox,
          .tenant = std::move(launch.tenant),
          .grant = std::move(launch.grant),
          .template_digest = std::move(launch.template_digest),
          .resources = launch.resources,
          .origin = std::move(launch.origin),
          .is_builder = launch.is_builder};
}

SandboxLaunch Call::launch() const {
  return {sandbox, tenant, template_digest, resources, origin, grant, is_builder};
}

Call Call::of(const CaptureRequest& request) {
  return {.verb = Verb::kCapture,
          .sandbox = request.sandbox,
          .tenant = request.tenant,
          .snapshot = request.id,
          .number = request.restores,
          .like = request.like,
          .then_pause = request.then_pause,
          .disk_only = request.disk_only,
          .replaces = request.replaces};
}

CaptureRequest Call::capture() const {
  return {sandbox, tenant, snapshot, like, then_pause, number, disk_only, replaces};
}

Result<std::string> encode(const Call& call) {
  pb::Call out;
  out.set_id(call.id);
  out.set_verb(static_cast<uint32_t>(call.verb));
  out.mutable_fence()->set_node(call.fence.node);
  out.mutable_fence()->set_shard(call.fence.shard);
  out.mutable_fence()->set_epoch(call.fence.epoch);
  put(call.sandbox, out.mutable_sandbox());
  out.set_tenant(call.tenant.name);
  out.set_snapshot(bytes_of(call.snapshot.uuid));
  TRY(*out.mutable_grant(), bytes_of(call.grant));
  out.set_number(call.number);

  pb::Launch* const launch = out.mutable_launch();
  launch->set_template_digest(call.template_digest);
  put(call.resources, launch->mutable_size());
  TRY(put(call.origin, launch));
  launch->set_is_builder(call.is_builder);

  pb::Capture* const capture = out.mutable_capture();
  if (call.like) capture->set_like(bytes_of(call.like->uuid));
  capture->set_then_pause(call.then_pause);
  capture->set_disk_only(call.disk_only);
  capture->set_replaces(call.replaces);
  return serialise(out);
}

Result<Call> parse_call(std::string_view message) {
  TRY(const pb::Call in, parse_as<pb::Call>(message));
  if (in.verb() > std::numeric_limits<uint16_t>::max()) return malformed();
  Call call{.id = in.id(),
            .verb = static_cast<Verb>(in.verb()),
            .fence = {in.fence().node(), in.fence().shard(), in.fence().epoch()},
            .tenant = {in.tenant()},
            .number = in.number(),
            .template_digest = in.launch().template_digest(),
            .resources = get(in.launch().size()),
            .is_builder = in.launch().is_builder(),
            .then_pause = in.capture().then_pause(),
            .disk_only = in.capture().disk_only(),
            .replaces = in.capture().replaces()};
  TRY(call.sandbox, get(in.sandbox()));
  TRY(call.snapshot.uuid, uuid_from(in.snapshot()));
  TRY(call.grant, grant_from(in.grant()));
  TRY(call.origin, origin_from(in.launch()));
  if (!in.capture().like().empty()) {
    TRY(call.like.emplace().uuid, uuid_from(in.capture().like()));
  }
  return call;
}

Result<std::string> encode(const Reply& reply) {
  pb::Reply out;
  out.set_id(reply.id);
  out.set_output(reply.output);
  if (reply.error) put(*reply.error, out.mutable_fault());
  out.set_reserved_id(bytes_of(reply.reserved.uuid));
  for (const Life& life : reply.lives) {
    pb::Life* const entry = out.add_lives();
    put(life.sandbox, entry->mutable_sandbox());
    entry->set_has_vm(life.has_vm);
  }
  if (!reply.decisions.empty()) {
    TRY(*out.mutable_decisions(), as_for_a_gateway(wire::FromGateway{reply.decisions}));
  }
  out.set_cpu_time(reply.cpu_time.count());
  out.set_has_memory(reply.size.has_memory);
  out.set_logical_bytes(reply.size.logical_bytes);
  out.set_stored_bytes(reply.size.stored_bytes);
  for (const auto& [tenant, bytes] : reply.stored_bytes) {
    pb::Usage* const entry = out.add_usage();
    entry->set_tenant(tenant.name);
    entry->set_stored_bytes(bytes);
  }
  return serialise(out);
}

Result<Reply> parse_reply(std::string_view message) {
  TRY(const pb::Reply in, parse_as<pb::Reply>(message));
  Reply reply{.id = in.id(),
              .output = in.output(),
              .cpu_time = Duration{std::max<int64_t>(in.cpu_time(), 0)},
              .size = {in.has_memory(), in.logical_bytes(), in.stored_bytes()}};
  if (in.has_fault()) reply.error = get(in.fault());
  TRY(reply.reserved.uuid, uuid_from(in.reserved_id()));
  for (const pb::Life& life : in.lives()) {
    TRY(const SandboxRef sandbox, get(life.sandbox()));
    reply.lives.push_back({.sandbox = sandbox, .has_vm = life.has_vm()});
  }
  TRY(reply.decisions, decisions_from(in.decisions()));
  for (const pb::Usage& entry : in.usage()) reply.stored_bytes[{entry.tenant()}] = entry.stored_bytes();
  return reply;
}

}  // namespace airlock::link
