#include "gateway/dispatch.h"

#include <algorithm>

#include "gateway/http1.h"
#include "gateway/http2.h"
#include "gateway/name_service.h"
#include "gateway/opening.h"
#include "gateway/relay.h"

namespace airlock::gateway {
namespace {

using egress::Access;
using egress::Decision;
using egress::Hostname;
using egress::Query;
using egress::Traffic;

constexpr Duration kOpeningLimit = 30s;

// For a guest's first byte, on a port where the server may be the one to begin.
constexpr Duration kHeadStart = 250ms;
constexpr Duration kSilenceLimit = 10s;

// Of the names that one address was given for, so many of the latest can deny it.
constexpr size_t kMostKnownAs = 16;

constexpr std::string_view kAccessDeniedAlert{"\x15\x03\x03\x00\x02\x02\x31", 7};

class Dispatch {
 public:
  explicit Dispatch(Call& call) : call_{call} {}

  Task<> run() {
    co_await recall_names();
    // Such a rule is for any bytes, so none are waited for.
    for (const Hostname& name : names_) {
      const Query query = call_.by_name(Traffic::kStream, name);
      if (judge(query).access == Access::kRelayed)
        co_return co_await pass_on({.query = query}, Decision::Kind::kTcp);
    }
    co_await wait_for_a_word();
    const Opening opening = co_await read();
    if (opening.kind == Opening::Kind::kTls && opening.server_name) co_return co_await serve_tls(opening);

    const bool is_http = opening.kind == Opening::Kind::kHttp1 || opening.kind == Opening::Kind::kHttp2;
    Query query = unnamed(Traffic::kStream);
    // Proxies give tunnels only to a few ports, and 80 is seldom one.
    if (is_http && (names_matter() || !judge(query) || call_.goes_by_proxy(query))) {
      call_.hang_up();
      Inspector inspector{call_, std::nullopt};
      co_return co_await (opening.kind == Opening::Kind::kHttp1
                              ? serve_http1(inspector)
                              : serve_http2(inspector, take_http2_place(call_.context)));
    }
    // Web traffic that names no host could be for one that is denied.
    const bool is_tls = opening.kind == Opening::Kind::kTls;
    const bool is_web = is_tls || is_http || is_web_port();
    const Query as_web = unnamed(Traffic::kWeb);
    if ((is_tls && !query.name) || (is_web && judge(query) && judge(as_web).access < Access::kRelayed))
      query = as_web;
    co_await pass_on({.query = query, .hides_names = is_web && !names_matter()}, Decision::Kind::kTcp);
  }

 private:
  const Gatekeeper& gatekeeper() const { return call_.context.gatekeeper; }
  egress::Verdict judge(const Query& query) const { return gatekeeper().judge(query, known_as()); }
  std::span<const Hostname> known_as() const {
    return {names_.data(), std::min(names_.size(), kMostKnownAs)};
  }
  bool names_matter() const { return egress::denies_a_name(gatekeeper().grant(), call_.dialled.port); }
  bool is_web_port() const { return call_.dialled.port == 80 || call_.dialled.port == 443; }

  // For bytes that name no host.
  Query unnamed(Traffic traffic) const {
    const bool stands_for_name = is_placeholder(call_.dialled.address) && !names_.empty();
    return stands_for_name ? call_.by_name(traffic, names_.front()) : call_.by_address(traffic);
  }

  // The guest may remember an address for longer than this gateway has run.
  Task<> recall_names() {
    AddressBook& book = call_.context.book;
    names_ = book.names_of(call_.dialled.address);
    const auto& policy = gatekeeper().grant().policy;
    if (!names_.empty() || !policy) co_return;
    std::vector<Hostname> candidates;
    for (const egress::Rule& rule : policy->rules) {
      const auto* const name = std::get_if<Hostname>(&rule.target);
      const bool is_raw = rule.allows && rule.protocol == egress::Protocol::kTcp;
      if (name != nullptr && is_raw && std::ranges::count(rule.ports, call_.dialled.port) > 0)
        candidates.push_back(*name);
    }
    for (const Hostname& name : candidates) {
      book.note(egress::Address::from(placeholder_for(name)), name);
      std::ignore = co_await addresses_for_guest(call_.context, name);
    }
    names_ = book.names_of(call_.dialled.address);
  }

  // From the guest; or, where any bytes are allowed, from whichever side speaks first.
  Task<> wait_for_a_word() {
    const Query query = unnamed(Traffic::kStream);
    const bool may_dial = !is_web_port() && judge(query);
    const Duration patience = is_web_port() ? kOpeningLimit : may_dial ? kHeadStart : kSilenceLimit;
    const auto heard = co_await with_deadline(call_.context.clock, patience, "", call_.guest.fill());
    if (heard || heard.error().code != Code::kTimeout || !may_dial) co_return;
    early_ = co_await dial({.query = query});
    // A proxy may have sent the origin's first bytes together with its own last.
    if (*early_ && call_.origin->input().empty())
      std::ignore = co_await first_of(call_.guest.fill(), call_.origin->fill());
    if (!call_.guest.input().empty() && call_.origin && call_.origin->input().empty() &&
        read_opening(call_.guest.input()) != Opening{}) {
      call_.hang_up();
      early_.reset();
    }
  }

  // What stays unclear until the deadline names no host. A bare word may be all that some protocol says.
  Task<Opening> read() {
    if (call_.guest.input().empty() || early_) co_return Opening{};
    const bool may_be_tls = call_.guest.input().starts_with('\x16');
    const bool must_name = is_web_port() && names_matter();
    const bool is_patient = may_be_tls || must_name || !judge(unnamed(Traffic::kStream));
    const auto opening = co_await with_deadline(call_.context.clock, is_patient ? kOpeningLimit : kHeadStart,
                                                "", read_until_clear());
    co_return opening.value_or(Opening{.kind = may_be_tls ? Opening::Kind::kTls : Opening::Kind::kOther});
  }

  Task<Result<Opening>> read_until_clear() {
    while (true) {
      if (const auto opening = read_opening(call_.guest.input())) co_return *opening;
      CO_TRY(const bool more, co_await call_.guest.fill());
      if (!more) co_return fail(Code::kInvalid, "the guest has ended");
    }
  }

  Task<Allowed<>> dial(Gatekeeper::Terms terms) {
    terms.least = Access::kRelayed;
    if (!terms.query.name) terms.known_as.assign(known_as().begin(), known_as().end());
    return call_.dial(std::move(terms));
  }

  Task<> pass_on(Gatekeeper::Terms terms, Decision::Kind kind) {
    const Query& query = terms.query;
    const Decision decision{
        .kind = kind, .host = query.name ? query.name->text() : logged_host(), .rule = judge(query).rule};
    const Allowed<> reached = early_ ? *early_ : co_await dial(std::move(terms));
    call_.record(decision, reached);
    if (reached) co_await relay(call_);
  }

  // A refusal is easier to mend by the name that the guest had looked up. A pass is only for the address.
  std::string logged_host() const {
    const bool is_refused = !judge(call_.by_address(Traffic::kStream));
    return is_refused && !names_.empty() ? names_.front().text() : call_.dialled.address.text();
  }

  Task<> serve_tls(const Opening& opening) {
    const Hostname& name = *opening.server_name;
    const Query named = call_.by_name(Traffic::kWeb, name);
    const Query direct = call_.by_address(Traffic::kWeb, name);
    const egress::Verdict verdict = judge(named);
    if (call_.may_go_by_address(verdict) && judge(direct)) {
      // An update may call for this name to be inspected.
      const auto also =
          verdict ? call_.context.gatekeeper.permit({.query = named, .least = Access::kRelayed}, call_)
                  : nullptr;
      co_return co_await pass_on({.query = direct}, Decision::Kind::kTls);
    }
    if (verdict.access >= Access::kRelayed)
      co_return co_await pass_on({.query = named}, Decision::Kind::kTls);

    if (const auto exempt = verdict ? co_await exempt_by_address(named) : std::nullopt) {
      co_return co_await pass_on({.query = *exempt}, Decision::Kind::kTls);
    }

    // Even a refusal is worth the handshake, since only a reply can say why.
    Inspector inspector{call_, name};
    const auto& policy = gatekeeper().grant().policy;
    Result<> served;
    if (verdict || (policy && policy->intercepts_tls && call_.explains())) {
      served = co_await terminate(inspector, opening, verdict.access == Access::kInspected);
    } else {
      call_.guest.queue(kAccessDeniedAlert);
      std::ignore = co_await call_.guest.finish();
    }
    if (inspector.has_judged() || (verdict && served)) co_return;
    call_.record({.kind = Decision::Kind::kTls, .host = name.text(), .rule = verdict.rule},
                 std::unexpected{
                     verdict ? Denial::failed("the guest broke off its handshake: " + served.error().message)
                             : Denial::refused(verdict.rule)});
  }

  // `query`, with an address of its name that is exempt from interception.
  Task<std::optional<Query>> exempt_by_address(Query query) {
    const auto has_range = [](const egress::Exemption& each) {
      return std::holds_alternative<egress::Range>(each.target);
    };
    const auto exempts = [&](const auto& policy) {
      return policy && std::ranges::any_of(policy->exemptions, has_range);
    };
    if (!exempts(gatekeeper().grant().policy) && !exempts(gatekeeper().grant().ceiling))
      co_return std::nullopt;
    for (const dns::Type family : dns::kAddressTypes) {
      const auto addresses = co_await call_.context.resolver.addresses(*query.name, family);
      for (const egress::Address& address : addresses.value_or(std::vector<egress::Address>{})) {
        query.address = address;
        if (judge(query).access >= Access::kRelayed) co_return query;
      }
    }
    co_return std::nullopt;
  }

  // The guest is given the version of HTTP that the origin chooses, so nothing has to be translated.
  Task<Result<>> terminate(Inspector& inspector, const Opening& opening, bool is_allowed) {
    Context& context = call_.context;
    const bool has_choice = opening.offers_http2 && opening.offers_http1;
    Http2Place place = opening.offers_http2 ? take_http2_place(context) : nullptr;
    if (has_choice && is_allowed && place) co_await inspector.reach_ahead(kOfferBoth);
    const bool is_http2 =
        has_choice ? call_.origin && call_.origin->negotiated_protocol() == "h2" : opening.offers_http2;
    if (!is_http2) place.reset();
    CO_TRY(Ssl ssl, context.tls.for_guest(*opening.server_name, is_http2 ? kOfferHttp2 : kOfferHttp1));
    CO_TRY(co_await with_deadline(context.clock, kOpeningLimit, "shake hands",
                                  call_.guest.start_tls(std::move(ssl))));
    co_await (is_http2 ? serve_http2(inspector, std::move(place)) : serve_http1(inspector));
    co_return Result<>{};
  }

  Call& call_;
  std::vector<Hostname> names_;     // That the guest was given this address for.
  std::optional<Allowed<>> early_;  // Of a dial that was made before the guest had spoken.
};

}  // namespace

Task<> dispatch(Call& call) {
  if (call.dialled.port == dns::kPort) {
    std::ignore = co_await serve_dns_stream(call.context, call.dialled.address, call.guest);
    co_return;
  }
  Dispatch dispatch{call};
  co_await dispatch.run();
}

}  // namespace airlock::gateway
