#include "snapshot/s3/settings.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/text.h"

namespace airlock::snapshot::s3 {
namespace {

constexpr size_t kMostPrefixBytes = 512;  // A key has at most 1,024.

struct Partition {
  std::string_view start_of_region;
  std::string_view domain;
};

constexpr auto kPartitions = std::to_array<Partition>({{"cn-", "amazonaws.com.cn"},
                                                       {"eusc-", "amazonaws.eu"},
                                                       {"us-iso-", "c2s.ic.gov"},
                                                       {"us-isob-", "sc2s.sgov.gov"},
                                                       {"eu-isoe-", "cloud.adc-e.uk"},
                                                       {"us-isof-", "csp.hci.ic.gov"},
                                                       {"", "amazonaws.com"}});

struct Setting {
  std::string_view name;
  std::string value;
};

bool is_word(std::string_view text, std::string_view marks) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || marks.contains(c);
  });
}

// The first of the variables that is set, and not empty.
std::optional<Setting> variable(const BucketOptions& options, std::initializer_list<const char*> names) {
  for (const char* const name : names) {
    std::string value;
    if (!options.environment) {
      if (const char* const found = std::getenv(name)) value = found;
    } else if (const auto found = options.environment->find(name); found != options.environment->end()) {
      value = found->second;
    }
    if (!trim(value).empty()) return Setting{name, std::string{trim(value)}};
  }
  return std::nullopt;
}

Result<Origin> parse_origin(const Setting& setting) {
  std::string_view text = setting.value;
  const bool is_secure = text.starts_with("https://");
  if (text.ends_with('/')) text.remove_suffix(1);
  if (text.starts_with(is_secure ? "https://" : "http://")) {
    const std::string_view host = text.substr(text.find("//") + 2);
    const size_t colon = host.find(':', host.starts_with('[') ? host.find(']') : 0);
    const std::string_view name = host.substr(0, colon);
    const bool is_address =
        name.starts_with('[') && name.ends_with(']') && is_word(name.substr(1, name.size() - 2), ":.");
    const int usual_port = is_secure ? 443 : 80;
    const int port = colon == std::string_view::npos
                         ? usual_port
                         : parse_number<uint16_t>(host.substr(colon + 1)).value_or(0);
    if ((is_address || is_word(name, "-._")) && port != 0) {
      return Origin{.is_secure = is_secure, .host = std::string{port == usual_port ? name : host}};
    }
  }
  return invalid_field(setting.name, "must be https://HOST[:PORT] or http://HOST[:PORT]");
}

std::string aws_host(std::string_view service, std::string_view region) {
  const auto* const partition = std::ranges::find_if(
      kPartitions, [&](const Partition& each) { return region.starts_with(each.start_of_region); });
  return fmt::format("{}.{}.{}", service, region, partition->domain);
}

// Gives the bucket's name.
Result<std::string> parse_url(std::string_view url, std::string& prefix) {
  if (!url.starts_with("s3://")) return invalid_field("--bucket", "must be s3://NAME or s3://NAME/PREFIX");
  url.remove_prefix(5);
  if (url.ends_with('/')) url.remove_suffix(1);
  const std::vector<std::string_view> words = split(url, '/');
  const std::string_view name = url.substr(0, url.find('/'));
  if (name.size() < 3 || name.size() > 63 || !is_word(name, "-.") || !is_word(name.substr(0, 1), "") ||
      std::ranges::any_of(name, [](char c) { return c >= 'A' && c <= 'Z'; })) {
    return invalid_field("--bucket", "must have a name of 3 to 63 of a-z, 0-9, dots and hyphens");
  }
  for (const std::string_view word : std::span{words}.subspan(1)) {
    prefix.append(word).append("/");
    if (!is_word(word, "-._") || word == "." || word == ".." || prefix.size() > kMostPrefixBytes + 1) {
      return invalid_field("--bucket", fmt::format("must have a prefix of at most {} characters: words of "
                                                   "letters, digits and \"-._\", with slashes between",
                                                   kMostPrefixBytes));
    }
  }
  return std::string{name};
}

Result<std::string> read_region(const BucketOptions& options) {
  const auto region = options.region ? Setting{"--s3-region", *options.region}
                                     : variable(options, {"AWS_REGION", "AWS_DEFAULT_REGION"});
  if (!region) return "us-east-1";
  if (is_word(region->value, "-_") && region->value.size() <= 63) return region->value;
  return invalid_field(region->name, "must be the name of a region, such as eu-west-1");
}

Result<Identity> read_identity(const BucketOptions& options, std::string_view region) {
  const auto access = variable(options, {"AWS_ACCESS_KEY_ID"});
  const auto secret = variable(options, {"AWS_SECRET_ACCESS_KEY"});
  if (access || secret) {
    if (!access) return invalid_field("AWS_ACCESS_KEY_ID", "must be set with AWS_SECRET_ACCESS_KEY");
    if (!secret) return invalid_field("AWS_SECRET_ACCESS_KEY", "must be set with AWS_ACCESS_KEY_ID");
    const auto token = variable(options, {"AWS_SESSION_TOKEN"});
    for (const auto& sent : {access, token}) {
      if (sent && !is_credential(sent->value)) {
        return invalid_field(sent->name, "must be at most 16,384 visible ASCII characters");
      }
    }
    return Credentials{access->value, secret->value, token ? token->value : ""};
  }

  const auto role = variable(options, {"AWS_ROLE_ARN"});
  const auto file = variable(options, {"AWS_WEB_IDENTITY_TOKEN_FILE"});
  if (!role || !file) {
    return fail(Code::kInvalid,
                "--bucket needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_ROLE_ARN and AWS_WEB_IDENTITY_TOKEN_FILE");
  }
  const auto session = variable(options, {"AWS_ROLE_SESSION_NAME"});
  WebIdentity identity{.sts = {.host = aws_host("sts", region)},
                       .role = role->value,
                       .session_name = session ? session->value : "airlock",
                       .token_file = file->value};
  if (const auto endpoint = variable(options, {"AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"})) {
    TRY(identity.sts, parse_origin(*endpoint));
  }
  return identity;
}

}  // namespace

Result<Settings> read_settings(const BucketOptions& options) {
  Settings settings{.url = options.url};
  TRY(const std::string name, parse_url(options.url, settings.prefix));
  TRY(settings.region, read_region(options));
  settings.root = "/" + name;
  const auto endpoint = options.endpoint ? Setting{"--s3-endpoint", *options.endpoint}
                                         : variable(options, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (endpoint) {
    TRY(settings.origin, parse_origin(*endpoint));
  } else if (name.contains('.')) {  // AWS's certificates cover only one label.
    settings.origin.host = aws_host("s3", settings.region);
  } else {
    settings.origin.host = aws_host(name + ".s3", settings.region);
    settings.root.clear();
  }
  TRY(settings.identity, read_identity(options, settings.region));
  if (const auto bundle = variable(options, {"AWS_CA_BUNDLE"})) settings.ca_bundle = bundle->value;
  return settings;
}

}  // namespace airlock::snapshot::s3
