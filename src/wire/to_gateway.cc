// The node's half of gateway.h.
#include <algorithm>
#include <limits>

#include "wire/frame.h"
#include "wire/gateway.h"
#include "wire/gateway.pb.h"

namespace airlock::wire {
namespace {

namespace pb = encoded;

Failure malformed(std::string_view what) { return fail(Code::kInvalid, "a setup has a malformed {}", what); }

// Each value has a put() and a get(), side by side. These are the ones that lists hold.
void put(const egress::Range& range, pb::Range* out);
void put(const egress::Endpoint& endpoint, pb::Endpoint* out);
void put(const egress::Target& target, pb::Target* out);
void put(const egress::Rule& rule, pb::Rule* out);
void put(const egress::Exemption& exemption, pb::Exemption* out);
void put(const egress::Credential& credential, pb::Credential* out);
void put(const egress::HeaderRule& rule, pb::HeaderRule* out);
Result<egress::Range> get(const pb::Range& in);
Result<egress::Endpoint> get(const pb::Endpoint& in);
Result<egress::Target> get(const pb::Target& in);
Result<egress::Rule> get(const pb::Rule& in);
Result<egress::Exemption> get(const pb::Exemption& in);
Result<egress::Credential> get(const pb::Credential& in);
Result<egress::HeaderRule> get(const pb::HeaderRule& in);

Result<uint16_t> get(uint32_t port) {
  if (port > std::numeric_limits<uint16_t>::max()) return malformed("port");
  return static_cast<uint16_t>(port);
}

template <typename Value, typename Field>
void put_each(const std::vector<Value>& values, Field* out) {
  for (const Value& value : values) put(value, out->Add());
}

template <typename Field, typename Value>
Result<> get_each(const Field& field, std::vector<Value>& values) {
  values.reserve(field.size());
  for (const auto& each : field) {
    TRY(Value value, get(each));
    values.push_back(std::move(value));
  }
  return {};
}

std::string bytes_of(const egress::Address& address) { return {address.bytes.begin(), address.bytes.end()}; }

Result<egress::Address> address_from(const std::string& bytes) {
  egress::Address address;
  if (bytes.size() != address.bytes.size()) return malformed("address");
  std::ranges::copy(bytes, address.bytes.begin());
  return address;
}

Result<egress::Hostname> name_from(const std::string& text) {
  auto name = egress::Hostname::parse(text);
  if (!name) return malformed("host name");
  return *std::move(name);
}

void put(const egress::Range& range, pb::Range* out) {
  out->set_first(bytes_of(range.first));
  out->set_length(range.length);
}

Result<egress::Range> get(const pb::Range& in) {
  TRY(const egress::Address first, address_from(in.first()));
  if (in.length() > 8 * first.bytes.size()) return malformed("range");
  return egress::Range{.first = first, .length = static_cast<uint8_t>(in.length())};
}

void put(const egress::Endpoint& endpoint, pb::Endpoint* out) {
  out->set_address(bytes_of(endpoint.address));
  out->set_port(endpoint.port);
}

Result<egress::Endpoint> get(const pb::Endpoint& in) {
  egress::Endpoint endpoint;
  TRY(endpoint.address, address_from(in.address()));
  TRY(endpoint.port, get(in.port()));
  return endpoint;
}

void put(const egress::Target& target, pb::Target* out) {
  if (const auto* const name = std::get_if<egress::Hostname>(&target)) {
    out->set_name(name->text());
  } else if (const auto* const wildcard = std::get_if<egress::Wildcard>(&target)) {
    wildcard->parent ? out->set_wildcard(wildcard->parent->text()) : out->set_every_name(true);
  } else {
    put(std::get<egress::Range>(target), out->mutable_range());
  }
}

Result<egress::Target> get(const pb::Target& in) {
  if (in.has_range()) return get(in.range());
  if (in.has_every_name()) return egress::Wildcard{};
  if (!in.has_wildcard()) return name_from(in.name());
  TRY(egress::Hostname parent, name_from(in.wildcard()));
  return egress::Wildcard{.parent = std::move(parent)};
}

void put(const egress::Rule& rule, pb::Rule* out) {
  out->set_label(rule.label);
  out->set_allows(rule.allows);
  put(rule.target, out->mutable_target());
  out->set_protocol(static_cast<uint32_t>(rule.protocol));
  out->mutable_ports()->Add(rule.ports.begin(), rule.ports.end());
  out->mutable_methods()->Add(rule.methods.begin(), rule.methods.end());
  out->mutable_path_prefixes()->Add(rule.path_prefixes.begin(), rule.path_prefixes.end());
}

Result<egress::Rule> get(const pb::Rule& in) {
  if (in.protocol() > static_cast<uint32_t>(egress::Protocol::kUdp)) return malformed("protocol");
  TRY(egress::Target target, get(in.target()));
  egress::Rule rule{.label = in.label(),
                    .allows = in.allows(),
                    .target = std::move(target),
                    .protocol = static_cast<egress::Protocol>(in.protocol()),
                    .methods = {in.methods().begin(), in.methods().end()},
                    .path_prefixes = {in.path_prefixes().begin(), in.path_prefixes().end()}};
  TRY(get_each(in.ports(), rule.ports));
  return rule;
}

void put(const egress::Exemption& exemption, pb::Exemption* out) {
  put(exemption.target, out->mutable_target());
  out->mutable_ports()->Add(exemption.ports.begin(), exemption.ports.end());
}

Result<egress::Exemption> get(const pb::Exemption& in) {
  TRY(egress::Target target, get(in.target()));
  egress::Exemption exemption{.target = std::move(target)};
  TRY(get_each(in.ports(), exemption.ports));
  return exemption;
}

void put(const egress::Policy& policy, pb::Policy* out) {
  put_each(policy.rules, out->mutable_rules());
  out->set_allows_by_default(policy.allows_by_default);
  out->set_allows_udp_by_default(policy.allows_udp_by_default);
  out->set_intercepts_tls(policy.intercepts_tls);
  put_each(policy.exemptions, out->mutable_exemptions());
}

Result<egress::Policy> get(const pb::Policy& in) {
  egress::Policy policy{.allows_by_default = in.allows_by_default(),
                        .allows_udp_by_default = in.allows_udp_by_default(),
                        .intercepts_tls = in.intercepts_tls()};
  TRY(get_each(in.rules(), policy.rules));
  TRY(get_each(in.exemptions(), policy.exemptions));
  return policy;
}

void put(const egress::Credential& credential, pb::Credential* out) {
  out->set_label(credential.label);
  out->set_host(credential.host.text());
  out->set_port(credential.port);
  out->set_path_prefix(credential.path_prefix);
  out->mutable_methods()->Add(credential.methods.begin(), credential.methods.end());
  out->set_header(credential.header);
  out->set_value(credential.value);
  out->mutable_masks()->Add(credential.masks.begin(), credential.masks.end());
}

Result<egress::Credential> get(const pb::Credential& in) {
  TRY(egress::Hostname host, name_from(in.host()));
  TRY(const uint16_t port, get(in.port()));
  return egress::Credential{.label = in.label(),
                            .host = std::move(host),
                            .port = port,
                            .path_prefix = in.path_prefix(),
                            .methods = {in.methods().begin(), in.methods().end()},
                            .header = in.header(),
                            .value = in.value(),
                            .masks = {in.masks().begin(), in.masks().end()}};
}

void put(const egress::HeaderRule& rule, pb::HeaderRule* out) {
  out->set_label(rule.label);
  put(rule.target, out->mutable_target());
  for (const auto& [name, value] : rule.headers) {
    pb::Header* const header = out->add_headers();
    header->set_name(name);
    header->set_value(value);
  }
  out->mutable_masks()->Add(rule.masks.begin(), rule.masks.end());
}

Result<egress::HeaderRule> get(const pb::HeaderRule& in) {
  TRY(egress::Target target, get(in.target()));
  egress::HeaderRule rule{
      .label = in.label(), .target = std::move(target), .masks = {in.masks().begin(), in.masks().end()}};
  for (const pb::Header& header : in.headers())
    rule.headers.push_back({.name = header.name(), .value = header.value()});
  return rule;
}

void put(const egress::Host& host, pb::Host* out) {
  if (const auto* const name = std::get_if<egress::Hostname>(&host)) return out->set_name(name->text());
  out->set_address(bytes_of(std::get<egress::Address>(host)));
}

Result<egress::Host> get(const pb::Host& in) {
  if (in.has_name()) return name_from(in.name());
  return address_from(in.address());
}

void put(const egress::Socks& socks, pb::Socks* out) {
  put(socks.host, out->mutable_host());
  out->set_port(socks.port);
  out->set_username(socks.username);
  out->set_password(socks.password);
  if (!socks.tls) return;
  out->mutable_tls()->set_roots(socks.tls->roots);
  if (socks.tls->server_name) put(*socks.tls->server_name, out->mutable_tls()->mutable_server_name());
}

Result<egress::Socks> get(const pb::Socks& in) {
  TRY(egress::Host host, get(in.host()));
  egress::Socks socks{.host = std::move(host), .username = in.username(), .password = in.password()};
  TRY(socks.port, get(in.port()));
  if (in.has_tls()) socks.tls = egress::Socks::Tls{.roots = in.tls().roots()};
  if (in.tls().has_server_name()) {
    TRY(socks.tls->server_name, get(in.tls().server_name()));
  }
  return socks;
}

void put(const egress::Proxy& proxy, pb::Proxy* out) {
  put_each(proxy.endpoints, out->mutable_endpoints());
  out->set_authorization(proxy.authorization);
  put_each(proxy.bypass, out->mutable_bypass());
}

Result<egress::Proxy> get(const pb::Proxy& in) {
  egress::Proxy proxy{.authorization = in.authorization()};
  TRY(get_each(in.endpoints(), proxy.endpoints));
  TRY(get_each(in.bypass(), proxy.bypass));
  return proxy;
}

void put(const egress::Platform& platform, pb::Platform* out) {
  put_each(platform.reachable, out->mutable_reachable());
  put_each(platform.blocked, out->mutable_blocked());
  put_each(platform.resolvers, out->mutable_resolvers());
  if (platform.proxy) put(*platform.proxy, out->mutable_proxy());
}

Result<egress::Platform> get(const pb::Platform& in) {
  egress::Platform platform;
  TRY(get_each(in.reachable(), platform.reachable));
  TRY(get_each(in.blocked(), platform.blocked));
  TRY(get_each(in.resolvers(), platform.resolvers));
  if (in.has_proxy()) {
    TRY(platform.proxy, get(in.proxy()));
  }
  return platform;
}

void put(const GatewaySetup& setup, pb::Setup* out) {
  out->set_build(setup.build);
  put(setup.platform, out->mutable_platform());
  if (setup.grant.policy) put(*setup.grant.policy, out->mutable_policy());
  if (setup.grant.ceiling) put(*setup.grant.ceiling, out->mutable_ceiling());
  put_each(setup.grant.credentials, out->mutable_credentials());
  put_each(setup.grant.header_rules, out->mutable_header_rules());
  if (setup.grant.socks) put(*setup.grant.socks, out->mutable_socks());
  if (setup.grant.resolvers) put_each(*setup.grant.resolvers, out->mutable_resolvers()->mutable_endpoints());
  out->set_explains_refusals(setup.grant.explains_refusals);
  out->set_certificate(setup.certificate);
  out->set_key(setup.key);
}

Result<GatewaySetup> get(const pb::Setup& in) {
  GatewaySetup setup{.build = in.build(), .certificate = in.certificate(), .key = in.key()};
  TRY(setup.platform, get(in.platform()));
  if (in.has_policy()) {
    TRY(setup.grant.policy, get(in.policy()));
  }
  if (in.has_ceiling()) {
    TRY(setup.grant.ceiling, get(in.ceiling()));
  }
  TRY(get_each(in.credentials(), setup.grant.credentials));
  TRY(get_each(in.header_rules(), setup.grant.header_rules));
  if (in.has_socks()) {
    TRY(setup.grant.socks, get(in.socks()));
  }
  if (in.has_resolvers()) TRY(get_each(in.resolvers().endpoints(), setup.grant.resolvers.emplace()));
  setup.grant.explains_refusals = in.explains_refusals();
  return setup;
}

}  // namespace

Result<std::string> to_frame(const ToGateway& message) {
  pb::ToGateway out;
  if (const auto* const setup = std::get_if<GatewaySetup>(&message)) {
    put(*setup, out.mutable_setup());
  } else {
    out.set_take_decisions(true);
  }
  std::string frame;
  TRY(append_frame(frame, out));
  return frame;
}

Result<ToGateway> parse_to_gateway(std::string_view body) {
  pb::ToGateway in;
  if (body.size() > kMaxFrameSize || !in.ParseFromArray(body.data(), static_cast<int>(body.size())) ||
      in.kind_case() == pb::ToGateway::KIND_NOT_SET) {
    return fail(Code::kInvalid, "the node sent a malformed message");
  }
  if (in.has_setup()) return get(in.setup());
  return TakeDecisions{};
}

}  // namespace airlock::wire
