#include "snapshot/s3/replies.h"

#include <expat.h>

#include <algorithm>
#include <climits>
#include <functional>

#include "base/text.h"
#include "model/time_text.h"

namespace airlock::snapshot::s3 {
namespace {

constexpr size_t kMostPathBytes = 512;
constexpr size_t kMostCodeBytes = 64;

// Is called at the end of each element, with a path such as "/Error/Code", and its text if it has no child.
using Visit = std::function<void(std::string_view path, std::string text)>;

struct Walk {
  static void enter(void* data, const char* name, const char**) {
    Walk& self = *static_cast<Walk*>(data);
    self.path.append("/").append(name);
    self.text.clear();
    if (self.path.size() > kMostPathBytes) XML_StopParser(self.parser, XML_FALSE);
  }

  static void leave(void* data, const char*) {
    Walk& self = *static_cast<Walk*>(data);
    self.visit(self.path, std::exchange(self.text, {}));
    self.path.resize(self.path.rfind('/'));
  }

  static void add_text(void* data, const char* text, int size) {
    static_cast<Walk*>(data)->text.append(text, size);
  }

  // So there are no entities to expand.
  static void refuse_doctype(void* data, const char*, const char*, const char*, int) {
    XML_StopParser(static_cast<Walk*>(data)->parser, XML_FALSE);
  }

  XML_Parser parser;
  const Visit& visit;
  std::string path;
  std::string text;
};

bool walk(std::string_view xml, const Visit& visit) {
  const std::unique_ptr<XML_ParserStruct, decltype(&XML_ParserFree)> parser{XML_ParserCreate(nullptr),
                                                                            XML_ParserFree};
  if (!parser || xml.size() > INT_MAX) return false;
  Walk state{.parser = parser.get(), .visit = visit};
  XML_SetUserData(parser.get(), &state);
  XML_SetElementHandler(parser.get(), Walk::enter, Walk::leave);
  XML_SetCharacterDataHandler(parser.get(), Walk::add_text);
  XML_SetStartDoctypeDeclHandler(parser.get(), Walk::refuse_doctype);
  return XML_Parse(parser.get(), xml.data(), static_cast<int>(xml.size()), XML_TRUE) == XML_STATUS_OK;
}

bool take_prefix(std::string_view& path, std::string_view prefix) {
  if (!path.starts_with(prefix)) return false;
  path.remove_prefix(prefix.size());
  return true;
}

std::optional<BlobInfo> object_of(Fields fields) {
  const auto size = parse_number<uint64_t>(fields["Size"]);
  const auto time = parse_time(fields["LastModified"]);
  if (fields["Key"].empty() || !size || !time) return std::nullopt;
  return BlobInfo{
      .name = unescape(fields["Key"]), .size = *size, .stored_at = *time, .version = fields["ETag"]};
}

}  // namespace

std::string parse_error_code(std::string_view xml) {
  std::string code;
  const bool is_whole = walk(xml, [&](std::string_view path, std::string text) {
    if (path == "/Error/Code" || path == "/ErrorResponse/Error/Code") code = std::move(text);
  });
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.';
  };
  return is_whole && code.size() <= kMostCodeBytes && std::ranges::all_of(code, is_plain) ? code : "";
}

std::optional<Page> parse_page(std::string_view xml) {
  Page page;
  Fields entry;
  std::string truncated;
  std::string token;
  bool is_sound = true;
  const bool is_whole = walk(xml, [&](std::string_view path, std::string text) {
    if (!take_prefix(path, "/ListBucketResult/")) return;
    if (path == "IsTruncated") {
      truncated = std::move(text);
    } else if (path == "NextContinuationToken") {
      token = std::move(text);
    } else if (path == "Contents") {
      auto object = object_of(std::exchange(entry, {}));
      is_sound = is_sound && object;
      if (object) page.objects.push_back(*std::move(object));
    } else if (take_prefix(path, "Contents/")) {
      entry[std::string{path}] = std::move(text);
    }
  });
  if (!is_whole || !is_sound) return std::nullopt;
  if (truncated == "false") return page;
  if (truncated != "true" || token.empty()) return std::nullopt;
  page.next = std::move(token);
  return page;
}

std::optional<Grant> parse_grant(std::string_view xml) {
  Fields fields;
  const bool is_whole = walk(xml, [&](std::string_view path, const std::string& text) {
    if (take_prefix(path,
                    "/AssumeRoleWithWebIdentityResponse/AssumeRoleWithWebIdentityResult/Credentials/")) {
      fields[std::string{path}] = trim(text);
    }
  });
  const Credentials credentials{.access_key = fields["AccessKeyId"],
                                .secret_key = fields["SecretAccessKey"],
                                .session_token = fields["SessionToken"]};
  const auto expiry = parse_time(fields["Expiration"]);
  if (!is_whole || !expiry || !is_credential(credentials.access_key) ||
      !is_credential(credentials.secret_key) || !is_credential(credentials.session_token)) {
    return std::nullopt;
  }
  return Grant{.credentials = credentials, .expiry = *expiry};
}

}  // namespace airlock::snapshot::s3
