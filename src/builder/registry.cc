#include "builder/registry.h"

#include "base/text.h"
#include "builder/retries.h"
#include "model/egress/stand_in.h"

namespace airlock::builder {
namespace {

constexpr int kMostRedirects = 10;

constexpr const char* kAccept =
    "Accept: application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "
    "application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.docker.distribution.manifest.v2+json, */*;q=0.1";

bool is_redirect(int status) { return (status >= 301 && status <= 303) || status == 307 || status == 308; }

std::string complaint_in(Reply reply) {
  return parse_complaint(read_all(std::move(reply.body), kLargestSmallReply, "").value_or(""));
}

std::optional<Challenge> challenge_in(const Reply& reply) {
  return reply.status == 401 ? Challenge::parse(reply.header("www-authenticate")) : std::nullopt;
}

bool wants_token(const std::optional<Challenge>& challenge) {
  return challenge && challenge->scheme == Challenge::Scheme::kBearer;
}

Failure refused_by_gateway(const WebUrl& url, std::string_view rule) {
  const bool can_be_lifted = rule == "platform: loopback address" || rule == "platform: private address" ||
                             rule == "platform: carrier address" ||
                             rule == "platform: the host's own address";
  std::string advice;
  if (can_be_lifted) {
    const auto stand_in = egress::StandIn::parse(egress::name_for_gateway(url.host));
    advice = fmt::format("; to allow it, start the server with --reachable {}",
                         stand_in ? stand_in->address.text() : "and its address");
  }
  return fail(Code::kForbidden, "the gateway refused {} ({}){}", url.authority(), rule, advice);
}

Failure not_reached(const WebUrl& url, std::string_view words) {
  if (const size_t colon = words.find(": "); words.starts_with(kNotReached) && colon != words.npos) {
    words.remove_prefix(colon + 2);
  }
  const std::string_view advice =
      words.contains("certificate")
          ? "; to trust a private authority, start the server with --upstream-ca FILE"
      : words.contains("wrong version number") ? "; only a registry on loopback may go without TLS"
                                               : "";
  // A misspelt host is the request's fault, and trying again would not help.
  const Code code = words.starts_with("there is no such name") ? Code::kNotFound : Code::kUnavailable;
  return fail(code, "{} could not be reached: {}{}", url.authority(), words.empty() ? "502" : words, advice);
}

}  // namespace

WebUrl Registry::own_url(std::string_view path) const {
  WebUrl url = WebUrl::of(image_, session_.is_secure.value_or(true));
  url.target += path;
  return url;
}

std::string Registry::manifest_path() const {
  return "/manifests/" + (image_.digest.empty() ? image_.tag : image_.digest);
}

// What no digest vouches for keeps its TLS.
Result<Registry::Answer> Registry::get(WebUrl url, const Headers& headers, const std::optional<Token>& token,
                                       bool needs_tls) {
  if (url.is_secure && !url.target.contains("/sha256:")) needs_tls = true;
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    Headers sent = headers;
    if (token && !token->text.empty() && url.has_origin_of(token->holder)) {
      sent.push_back("Authorization: Bearer " + token->text);
    }
    auto reply = transport_(url, sent);
    if (!reply) return while_doing(url.authority(), reply.error());
    if (const auto rule = reply->header("x-airlock-rule"); !rule.empty())
      return refused_by_gateway(url, rule);
    if (reply->status == 502) return not_reached(url, complaint_in(*std::move(reply)));
    if (!is_redirect(reply->status)) {
      return Answer{.url = std::move(url), .reply = *std::move(reply), .needs_tls = needs_tls};
    }

    auto next = url.follow(reply->header("location"));
    if (!next) return fail(Code::kUnavailable, "{} redirects to what is not a URL", url.authority());
    if (needs_tls && !next->is_secure) {
      return fail(Code::kForbidden, "{} redirects to {}, without TLS", url.authority(), next->authority());
    }
    url = *std::move(next);
  }
  return fail(Code::kUnavailable, "{} redirects more than {} times", image_.registry, kMostRedirects);
}

// A registry on loopback may go without TLS. One that has it answers plain HTTP with 400, or hangs up.
Result<Registry::Answer> Registry::ask(std::string_view path, const Headers& headers) {
  const auto send = [&] { return get(own_url(path), headers, Token{own_url(""), session_.token}); };
  if (session_.is_secure || !egress::is_loopback(own_url("").host)) return send();
  session_.is_secure = false;
  auto plain = send();
  if (plain ? plain->reply.status != 400 : plain.error().code != Code::kUnavailable) return plain;
  session_.is_secure = true;
  auto secure = send();
  if (!secure && !plain && secure.error().message.contains("wrong version number")) return plain;
  return secure;
}

// Only the registry may ask for a login. Docker takes the challenge from /v2/, so a registry need not give
// one anywhere else, and may tell a stranger that a private image is forbidden or missing.
std::optional<Challenge> Registry::own_challenge(const Answer& answer) {
  if (!is_own(answer)) return std::nullopt;
  if (auto challenge = challenge_in(answer.reply)) return challenge;
  const int status = answer.reply.status;
  const bool login_may_help = has_login_ && session_.token.empty() && (status == 403 || status == 404);
  if (status != 401 && !login_may_help) return std::nullopt;

  WebUrl root = own_url("");
  root.target = "/v2/";
  const auto general = get(std::move(root));
  auto challenge = general && is_own(*general) ? challenge_in(general->reply) : std::nullopt;
  if (challenge) challenge->parameters.erase("scope");  // It cannot be this repository's.
  return challenge;
}

Result<WebUrl> Registry::token_url(Challenge challenge) const {
  auto& parameters = challenge.parameters;
  auto url = WebUrl::parse(parameters["realm"]);
  if (!url) return fail(Code::kUnavailable, "{} names a token endpoint that is not a URL", image_.registry);
  const auto add = [&](std::string_view name, std::string_view value) {
    if (!value.empty())
      url->target +=
          fmt::format("{}{}={}", url->target.contains('?') ? '&' : '?', name, escape_for_query(value));
  };
  add("service", parameters["service"]);
  parameters.try_emplace("scope", fmt::format("repository:{}:pull", image_.repository));
  for (const std::string_view scope : split(parameters["scope"], ' ')) add("scope", scope);
  return *std::move(url);
}

Result<std::string> Registry::fetch_token(const Challenge& challenge) {
  TRY(WebUrl url, token_url(challenge));
  auto answer = get(std::move(url));
  if (!answer) return while_doing("the token endpoint", answer.error());
  if (answer->reply.status != 200)
    return explain(*std::move(answer), "a token", /*speaks_for_the_registry=*/true);
  TRY(const std::string text, read_all(std::move(answer->reply.body), kLargestSmallReply, "a token"));
  std::string token = parse_token(text);
  if (token.empty()) return fail(Code::kUnavailable, "{} gave no token", answer->url.authority());
  return token;
}

// Some registries only redirect to another, which has tokens of its own. With a login that one gets none: it
// could name the endpoint to which the gateway adds the password, and so be given a token of the login's.
Result<Registry::Answer> Registry::ask_with_token(std::string_view path, const Headers& headers) {
  TRY(Answer answer, ask(path, headers));
  if (const auto challenge = own_challenge(answer); wants_token(challenge)) {
    session_.token.clear();
    TRY(session_.token, fetch_token(*challenge));
    TRY(answer, ask(path, headers));
  }
  const auto challenge = challenge_in(answer.reply);
  if (is_own(answer) || has_login_ || !wants_token(challenge)) return answer;
  TRY(std::string token, fetch_token(*challenge));
  return get(answer.url, headers, Token{answer.url, std::move(token)}, answer.needs_tls);
}

Result<Input> Registry::open(std::string_view path, std::string_view what) {
  TRY(Answer answer, ask_with_token(path, {kAccept}));
  if (answer.reply.status == 200) return std::move(answer.reply.body);
  const bool speaks_for_the_registry = is_own(answer);
  return explain(std::move(answer), what, speaks_for_the_registry);
}

Failure Registry::explain(Answer answer, std::string_view what, bool speaks_for_the_registry) const {
  const int status = answer.reply.status;
  const std::string complaint = complaint_in(std::move(answer.reply));
  const std::string host = answer.url.authority();
  const std::string said = fmt::format("({}{}{})", status, complaint.empty() ? "" : ": ", complaint);
  if (status == 404) return fail(Code::kNotFound, "{} does not have {} {}", host, what, said);
  if (status == 429) {
    return fail(Code::kExhausted, "the rate limit of {} is reached {}; try again later{}", host, said,
                has_login_ ? "" : ", or give credentials");
  }
  if (status != 401 && status != 403)
    return fail(Code::kUnavailable, "{} did not give {} {}", host, what, said);
  if (!speaks_for_the_registry) {
    return fail(Code::kForbidden, "{} redirects to {}, which refused {} {}{}", image_.registry, host, what,
                said,
                status == 401 ? "; a login is not passed on, so name that registry in the reference" : "");
  }
  // Registries do not tell a stranger whether a repository exists.
  if (!has_login_)
    return fail(Code::kForbidden, "{} does not exist, or needs credentials {}", image_.text(), said);
  if (session_.token.empty()) return fail(Code::kForbidden, "{} refused the credentials {}", host, said);
  return fail(Code::kForbidden, "{} does not exist, or the credentials may not pull it {}", image_.text(),
              said);
}

Result<std::optional<WebUrl>> Registry::find_login_url() {
  session_.token.clear();
  TRY(const Answer answer, ask(manifest_path(), {kAccept}));
  const auto challenge = own_challenge(answer);
  if (!challenge) return std::nullopt;
  if (challenge->scheme == Challenge::Scheme::kBasic) return own_url("");
  TRY(WebUrl url, token_url(*challenge));
  url.target = url.target.substr(0, url.target.find('?'));
  return url;
}

Result<Image> Registry::resolve() {
  TRY(Input input, open(manifest_path(), "the image or tag " + image_.text()));
  if (!image_.digest.empty()) input = verified(std::move(input), image_.digest);
  auto manifest = read_all(std::move(input), kLargestJson, "it");
  if (!manifest) return while_doing("the manifest of " + image_.text(), manifest.error());
  return find_image(*this, *std::move(manifest), Several::kFirst);
}

Result<Input> Registry::open_manifest(std::string_view digest) {
  return open(fmt::format("/manifests/{}", digest), fmt::format("the manifest {}", digest));
}

Result<Input> Registry::open_blob(std::string_view digest) {
  const std::string path = fmt::format("/blobs/{}", digest);
  TRY(Input body, open(path, fmt::format("the blob {}", digest)));
  // From the registry again, since a token or the signature in a redirect may have expired by now.
  return with_resumptions(std::move(body), [this, path](std::string range) -> Result<Reply> {
    TRY(Answer answer, ask_with_token(path, {kAccept, std::move(range)}));
    return std::move(answer.reply);
  });
}

}  // namespace airlock::builder
