#include "snapshot/s3/transport.h"

#include <strings.h>
#include <sys/socket.h>

#include "base/defer.h"
#include "base/text.h"
#include "snapshot/s3/curl_library.h"

namespace airlock::snapshot::s3 {
namespace {

using Steady = std::chrono::steady_clock;

constexpr size_t kMostIdleHandles = 32;
constexpr size_t kMostHeaderBytes = 64 * kKiB;
constexpr uint64_t kLeastBytesPerSecond = 256 * kKiB;  // Sets the deadline of a large exchange.
constexpr long kBufferBytes = 256 * kKiB;
constexpr long kMostIdleSeconds = 15;  // Less than servers allow a connection.
constexpr std::string_view kEtag = "etag:";

// What libcurl's callbacks work on.
struct Exchange {
  static size_t give_body(char* buffer, size_t, size_t room, Exchange* self) {
    const size_t count = self->request.body.copy(buffer, room, self->given);
    self->given += count;
    return count;
  }

  static int rewind_body(Exchange* self, curl_off_t offset, int origin) {
    if (origin != SEEK_SET || offset != 0) return CURL_SEEKFUNC_FAIL;
    self->given = 0;
    return CURL_SEEKFUNC_OK;
  }

  static size_t take_header(const char* line, size_t, size_t size, Exchange* self) {
    if (size > kEtag.size() && ::strncasecmp(line, kEtag.begin(), kEtag.size()) == 0) {
      self->reply.etag = trim(std::string_view{line, size}.substr(kEtag.size()));
    }
    self->header_bytes += size;
    self->is_too_long = self->header_bytes > kMostHeaderBytes;
    return self->is_too_long ? 0 : size;
  }

  static size_t take_body(char* bytes, size_t, size_t size, Exchange* self) {
    self->is_too_long = size > self->request.most_reply_bytes - self->reply.body.size();
    if (self->is_too_long) return 0;
    self->reply.body.append(bytes, size);
    return size;
  }

  // libcurl sends a request again by itself if a kept connection turns out to be dead.
  static int count_send(Exchange* self, char*, char*, int, int) {
    self->reply.is_repeat = std::exchange(self->was_sent, true);
    return CURL_PREREQFUNC_OK;
  }

  static int watch(Exchange* self, curl_off_t, curl_off_t down, curl_off_t, curl_off_t up) {
    if (std::exchange(self->moved, down + up) != down + up) self->moved_at = Steady::now();
    return Steady::now() - self->moved_at > self->most_silence ? 1 : 0;
  }

  const Request& request;
  const Duration most_silence;
  Reply reply;
  size_t given = 0;
  size_t header_bytes = 0;
  bool is_too_long = false;
  bool was_sent = false;
  curl_off_t moved = 0;
  Steady::time_point moved_at = Steady::now();
};

curl_socket_t open_socket(void*, curlsocktype, curl_sockaddr* address) {
  return ::socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

long milliseconds(Duration duration) { return std::max<long>(duration / 1ms, 1); }

bool may_use_proxy(const Origin& origin) {
  const std::string_view host = origin.host;
  return origin.is_secure && !host.starts_with("127.") && !host.starts_with("[::1]") &&
         host.substr(0, host.find(':')) != "localhost";
}

std::string url_of(const Origin& origin, const Request& request) {
  return origin.text() + escape_path(request.path) + (request.query.empty() ? "" : "?") +
         encode_fields(request.query);
}

Failure failure_of(const CurlLibrary& curl, CURLcode code, const Exchange& exchange) {
  if (exchange.is_too_long) return fail(Code::kTooLarge, "its reply is too long");
  if (code == CURLE_ABORTED_BY_CALLBACK) return fail(Code::kUnavailable, "it does not answer");
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    return fail(Code::kForbidden, "{} (AWS_CA_BUNDLE names the authorities to trust)",
                curl.easy_strerror(code));
  }
  return fail(Code::kUnavailable, "{}", curl.easy_strerror(code));
}

}  // namespace

Result<Reply> Transport::exchange(const Origin& origin, const Request& request) {
  Handle handle = take_handle();
  if (!handle) return fail(Code::kUnavailable, "libcurl is out of memory");

  curl_slist* headers = curl_.slist_append(nullptr, "Expect:");  // Which would cost a round trip.
  const Defer free_headers{[&] { curl_.slist_free_all(headers); }};
  for (const auto& [name, value] : request.headers) {
    if (headers == nullptr ||
        curl_.slist_append(headers, fmt::format("{}: {}", name, value).c_str()) == nullptr) {
      return fail(Code::kUnavailable, "libcurl is out of memory");
    }
  }

  Exchange exchange{.request = request, .most_silence = most_silence_};
  CURLcode code = CURLE_OK;
  const auto set = [&](CURLoption option, auto value) {
    if (code == CURLE_OK) code = curl_.easy_setopt(handle.get(), option, value);
  };
  set(CURLOPT_URL, url_of(origin, request).c_str());
  set(CURLOPT_CUSTOMREQUEST, std::string{request.method}.c_str());
  set(CURLOPT_HTTPHEADER, headers);
  set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
  set(CURLOPT_USERAGENT, "airlock");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_OPENSOCKETFUNCTION, &open_socket);
  set(CURLOPT_MAXAGE_CONN, kMostIdleSeconds);
  set(CURLOPT_BUFFERSIZE, kBufferBytes);
  if (!may_use_proxy(origin)) set(CURLOPT_PROXY, "");
  if (ca_bundle_) {
    set(CURLOPT_CAINFO, ca_bundle_->c_str());
    set(CURLOPT_CAPATH, static_cast<const char*>(nullptr));
  }

  const std::chrono::seconds moving{(request.body.size() + request.most_reply_bytes) / kLeastBytesPerSecond};
  set(CURLOPT_CONNECTTIMEOUT_MS, milliseconds(most_silence_));
  set(CURLOPT_TIMEOUT_MS, milliseconds(4 * most_silence_ + moving));
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, &Exchange::watch);
  set(CURLOPT_PREREQFUNCTION, &Exchange::count_send);
  set(CURLOPT_HEADERFUNCTION, &Exchange::take_header);
  set(CURLOPT_WRITEFUNCTION, &Exchange::take_body);
  set(CURLOPT_READFUNCTION, &Exchange::give_body);
  set(CURLOPT_SEEKFUNCTION, &Exchange::rewind_body);
  for (const CURLoption option : {CURLOPT_XFERINFODATA, CURLOPT_PREREQDATA, CURLOPT_HEADERDATA,
                                  CURLOPT_WRITEDATA, CURLOPT_READDATA, CURLOPT_SEEKDATA}) {
    set(option, &exchange);
  }
  if (request.method == "HEAD") set(CURLOPT_NOBODY, 1L);
  if (request.method == "PUT" || request.method == "POST") {
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_UPLOAD_BUFFERSIZE, kBufferBytes);
    set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  }

  if (code == CURLE_OK) code = curl_.easy_perform(handle.get());
  curl_off_t length = 0;
  if (code == CURLE_OK)
    code = curl_.easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &exchange.reply.status);
  if (code == CURLE_OK) code = curl_.easy_getinfo(handle.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
  curl_.easy_reset(handle.get());  // It points at what is about to go.
  if (code != CURLE_OK) {
    drop_idle_handles();  // Their connections are likely as dead, and each would cost an attempt.
    return failure_of(curl_, code, exchange);
  }
  exchange.reply.content_length = std::max<curl_off_t>(length, 0);
  keep(std::move(handle));
  return std::move(exchange.reply);
}

Transport::Handle Transport::take_handle() {
  const std::scoped_lock lock{mutex_};
  if (idle_.empty()) return {curl_.easy_init(), curl_.easy_cleanup};
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  return handle;
}

void Transport::keep(Handle handle) {
  const std::scoped_lock lock{mutex_};
  if (idle_.size() < kMostIdleHandles) idle_.push_back(std::move(handle));
}

void Transport::drop_idle_handles() {
  std::vector<Handle> dropped;
  const std::scoped_lock lock{mutex_};
  dropped.swap(idle_);
}

}  // namespace airlock::snapshot::s3
