#include "api/console/console.h"

#include <fmt/format.h>

#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "api/console/files.h"
#include "base/crypto.h"

namespace airlock::api::console {
namespace {

constexpr std::string_view kRoot = "/console/";

// With no policy for Trusted Types, no string can become markup or a script.
constexpr std::string_view kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'";

struct TaggedFile {
  File file;
  std::string tag;
};

const TaggedFile* find_file(const std::string& path) {
  static const auto kByPath = [] {
    std::map<std::string, TaggedFile> all;
    for (const File& file : files()) {
      all[fmt::format("{}{}", kRoot, file.name)] = {.file = file,
                                                    .tag = fmt::format("\"{}\"", sha256(file.content))};
    }
    return all;
  }();
  const auto found = kByPath.find(path);
  return found == kByPath.end() ? nullptr : &found->second;
}

http::Response plain(int status, std::string text, http::Headers headers = {}) {
  headers.add("Content-Type", "text/plain; charset=utf-8");
  return {.status = status, .headers = std::move(headers), .body = std::move(text)};
}

// A proxy that compresses a reply makes its tag weak.
bool is_held(const http::Headers& headers, const std::string& tag) {
  return headers.lists("If-None-Match", tag) || headers.lists("If-None-Match", "W/" + tag);
}

http::Response choose_response(const http::Request& request) {
  if (request.method != "GET" && request.method != "HEAD") {
    return plain(405, "The console takes only GET and HEAD.\n", {{.name = "Allow", .value = "GET, HEAD"}});
  }
  if (request.segments.size() == 1)
    return plain(308, "", {{.name = "Location", .value = std::string{kRoot}}});
  const TaggedFile* const found = find_file(request.path);
  if (found == nullptr) return plain(404, "The console has no such file.\n");

  http::Headers headers{{.name = "ETag", .value = found->tag}};
  if (is_held(request.headers, found->tag)) return {.status = 304, .headers = std::move(headers)};
  headers.add("Content-Type", std::string{found->file.type});
  return {.headers = std::move(headers), .body = std::string{found->file.content}};
}

}  // namespace

bool serves(const http::Request& request) { return request.segments.front() == "console"; }

http::Response respond(const http::Request& request) {
  http::Response response = choose_response(request);
  http::Headers& headers = response.headers;
  headers.add("Cache-Control", "no-cache");  // So an upgrade shows at the next load.
  headers.add("Content-Security-Policy", std::string{kContentPolicy});
  headers.add("Cross-Origin-Opener-Policy", "same-origin");
  headers.add("Cross-Origin-Resource-Policy", "same-origin");
  headers.add("Referrer-Policy", "no-referrer");
  headers.add("X-Content-Type-Options", "nosniff");
  return response;
}

}  // namespace airlock::api::console
