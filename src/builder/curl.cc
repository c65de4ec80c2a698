#include <fcntl.h>

#include <memory>

#include "base/child.h"
#include "base/text.h"
#include "builder/web.h"
#include "model/egress/stand_in.h"

namespace airlock::builder {
namespace {

// The gateway signs for every host. Reading all the other roots would take longer than most requests.
constexpr const char* kEgressRoot = "/usr/local/share/ca-certificates/airlock-egress.crt";

// Whatever the guest dials reaches the gateway, which goes by the name.
constexpr std::string_view kAnyAddress = "198.18.0.1";

constexpr int kNoSuchHost = 6;

class Download {
 public:
  Download(Child curl, Fd output, Fd errors)
      : curl_{std::move(curl)},
        output_{input_from(std::move(output))},
        errors_{input_from(std::move(errors))} {}

  Result<std::string_view> read() {
    TRY(const std::string_view piece, output_());
    if (!piece.empty()) return piece;
    TRY(const ExitStatus status, curl_.wait());
    if (status.ok()) return piece;
    if (status.code == kNoSuchHost)
      return fail(Code::kUnavailable, "the server's resolver does not know that name");
    const std::string words = read_all(errors_, 64 * kKiB, "").value_or("");
    return fail(Code::kUnavailable, "the download failed: {}",
                words.empty() ? "curl " + status.text() : trim(words));
  }

 private:
  Child curl_;
  Input output_;
  Input errors_;
};

}  // namespace

Result<Reply> get_with_curl(const WebUrl& url, const std::vector<std::string>& headers) {
  TRY(Pipe output, make_pipe());
  TRY(Pipe errors, make_pipe());
  ::fcntl(output.read.get(), F_SETPIPE_SZ, static_cast<int>(kMiB));

  WebUrl asked = url;
  asked.host = egress::name_for_gateway(url.host);
  Command command{.argv = {"/usr/bin/curl",
                           "--disable",
                           "--silent",
                           "--show-error",
                           "--include",
                           "--http1.1",
                           "--globoff",
                           "--noproxy",
                           "*",
                           "--cacert",
                           kEgressRoot,
                           "--user-agent",
                           "airlock",
                           "--connect-timeout",
                           "60",
                           "--speed-limit",
                           "1",
                           "--speed-time",
                           "120",
                           "--url",
                           asked.text()},
                  .output = output.write.get(),
                  .errors = errors.write.get()};
  if (asked.host != url.host)
    command.argv.insert(command.argv.end(), {"--connect-to", fmt::format("::{}:", kAnyAddress)});
  for (const std::string& header : headers) command.argv.insert(command.argv.end(), {"--header", header});
  TRY(Child curl, Child::start(command));
  output.write.reset();
  errors.write.reset();

  const auto download =
      std::make_shared<Download>(std::move(curl), std::move(output.read), std::move(errors.read));
  return read_reply([download] { return download->read(); });
}

}  // namespace airlock::builder
