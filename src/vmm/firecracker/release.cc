#include "vmm/firecracker/release.h"

#include "base/child.h"
#include "base/crypto.h"
#include "base/defer.h"
#include "base/text.h"
#include "vmm/firecracker/firecracker.h"

namespace airlock::vmm {
namespace {

constexpr size_t kLargestFile = 256 * kMiB;

Result<std::string> run(std::vector<std::string> argv) {
  TRY(Captured done, run_and_capture({.argv = argv}, {.limit = 15min, .keep_bytes = kLargestFile}));
  if (done.status.ok()) return std::move(done.output);
  return fail(Code::kUnavailable, "{}", split(trim(done.errors), '\n').back());
}

// curl follows the host's proxy settings. A redirect may lead only to HTTPS.
Result<> download(const std::string& url, const Path& file) {
  TRY(run({"curl",
           "--disable",
           "--silent",
           "--show-error",
           "--fail",
           "--location",
           "--proto",
           "=http,https",
           "--proto-redir",
           "=https",
           "--connect-timeout",
           "20",
           "--speed-limit",
           "1000",
           "--speed-time",
           "60",
           "--max-filesize",
           std::to_string(kLargestFile),
           "--output",
           file,
           "--url",
           url}));
  return {};
}

Result<> fetch_into(const std::string& url, const std::string& checksum, const Path& draft) {
  const Path archive = draft / "archive";
  TRY(download(url, archive));
  TRY(const std::string digest, sha256_of_file(archive));
  if (digest != checksum)
    return fail(Code::kInvalid, "its checksum is {}, and should be {}", digest, checksum);

  // To standard output, so that nothing in the archive chooses a path, an owner or a mode.
  for (const char* const name : {"firecracker", "jailer"}) {
    const std::string member = fmt::format("release-{0}-x86_64/{1}-{0}-x86_64", kFirecrackerRelease, name);
    TRY(const std::string program,
        run({"tar", "--extract", "--gzip", "--to-stdout", "--file", archive, member}));
    TRY(replace_file(draft / name, program, 0755));
  }
  return remove_tree(archive);
}

}  // namespace

Result<> fetch_firecracker(const FirecrackerSource& source, const Path& directory) {
  const std::string url =
      fmt::format("{0}/{1}/firecracker-{1}-x86_64.tgz", source.releases, kFirecrackerRelease);
  const Path draft = directory.native() + ".draft";
  TRY(remove_tree(draft));
  TRY(make_directory(draft, 0755));
  const Defer discard{[&] { std::ignore = remove_tree(draft); }};
  if (const auto fetched = fetch_into(url, source.sha256, draft); !fetched) {
    return fail(
        fetched.error().code,
        "cannot fetch {}: {}; unpack that release yourself, and put its firecracker and jailer on PATH or "
        "pass --firecracker DIR",
        url, fetched.error().message);
  }
  TRY(remove_tree(directory));
  return rename_durably(draft, directory);
}

}  // namespace airlock::vmm
