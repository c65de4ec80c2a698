// `airlock env`: the variables that point every client at the server, and make it trust a local CA.
#include <unistd.h>

#include <set>

#include "base/crypto.h"
#include "base/loop.h"
#include "base/text.h"
#include "cli/client/api_client.h"
#include "cli/console.h"
#include "cli/host/server_egress.h"
#include "cli/public_url.h"
#include "cli/text_formats.h"
#include "cli/tls_files.h"
#include "control/keys.h"

namespace airlock::cli {
namespace {

using Roots = std::set<std::string>;  // Each as PEM.

// What cannot be read was not trusted before, either.
Roots roots_in(const Path& file) {
  Roots roots;
  for (const Certificate& each : read_certificates(file).value_or(std::vector<Certificate>{})) {
    roots.insert(each.pem());
  }
  return roots;
}

Roots roots_named_by(const char* name, const Roots& otherwise) {
  const auto file = variable(name);
  const Roots roots = file ? roots_in(*file) : Roots{};
  return roots.empty() ? otherwise : roots;
}

// What a client trusts when it is named no file.
Roots usual_roots() {
  Roots roots;
  const std::string folders = variable("SSL_CERT_DIR").value_or("");
  for (const Path folder : split(folders, ':')) {
    for (const std::string& name : list_directory(folder).value_or(std::vector<std::string>{})) {
      roots.merge(roots_in(folder / name));
    }
  }
  const auto bundle = host_bundle();
  return roots.empty() && bundle ? roots_in(*bundle) : roots;
}

// Under sudo, the user could not read what is in root's home.
Result<Path> bundle_folder(const std::optional<Path>& data_dir) {
  if (data_dir && ::geteuid() == 0) {
    Path folder = std::filesystem::absolute(*data_dir) / "trust";
    TRY(make_directory(folder, 0755));
    return folder;
  }
  const auto cache = variable("XDG_CACHE_HOME");
  const auto home = variable("HOME");
  if (!cache && !home) return fail(Code::kInvalid, "set HOME, below which a bundle of roots can be kept");
  Path folder = std::filesystem::absolute(cache ? Path{*cache} : Path{*home} / ".cache") / "airlock/trust";
  TRY(make_directories(folder));
  return folder;
}

// A bundle is named by its content, so it never changes under a shell that is using it.
Result<std::string> keep_bundle(const Path& folder, Roots roots, const Roots& added) {
  roots.insert(added.begin(), added.end());
  std::string pem;
  for (const std::string& root : roots) pem += root;
  const Path file = folder / fmt::format("{:.16}.pem", sha256(pem));
  if (read_file(file).value_or("") != pem) TRY(replace_file(file, pem, 0644));
  return file.native();
}

// Each variable names one file, so it gets one with both the CA and all that its readers trusted before.
Result<std::vector<http::Field>> trust_variables(const Path& ca_file, const std::optional<Path>& data_dir) {
  TRY(const Path folder, bundle_folder(data_dir));
  const Roots added = roots_in(ca_file);
  const Roots openssl = roots_named_by("SSL_CERT_FILE", {});
  const Roots general = openssl.empty() ? usual_roots() : openssl;
  const Roots curl = roots_named_by("CURL_CA_BUNDLE", general);
  const std::vector<std::pair<const char*, Roots>> before{
      {"SSL_CERT_FILE", general},  // For httpx and rustls, on which E2B's Python SDKs are built.
      {"CURL_CA_BUNDLE", curl},
      {"REQUESTS_CA_BUNDLE", roots_named_by("REQUESTS_CA_BUNDLE", curl)},
      {"NODE_EXTRA_CA_CERTS", roots_named_by("NODE_EXTRA_CA_CERTS", {})}};  // Node adds these to its own.

  std::vector<http::Field> variables{{kCaFileVariable, std::filesystem::absolute(ca_file)}};
  for (const auto& [name, roots] : before) {
    TRY(std::string bundle, keep_bundle(folder, roots, added));
    variables.push_back({name, std::move(bundle)});
  }
  return variables;
}

}  // namespace

Result<int> print_env(const DataDirFlag& data_dir) {
  TRY(const Remote remote, find_remote(data_dir));
  const std::string url = remote.public_url.text();
  std::vector<http::Field> variables{
      {"AIRLOCK_URL", url},
      {"AIRLOCK_API_KEY", remote.key},
      {"SPACE_API_URL", url},
      {"SPACE_DATA_PLANE_URL", url},
      {"SPACE_API_TOKEN", remote.key},
      {"E2B_API_URL", url},
      {"E2B_SANDBOX_URL", url},
      {"E2B_VOLUME_API_URL", url},
      {"E2B_DOMAIN", domain_of(remote.public_url)},  // So that no fallback leads to e2b.app.
      {"E2B_API_KEY", control::e2b_spelling(remote.key)},
      {"E2B_VALIDATE_API_KEY", "false"},
  };
  if (remote.ca_file) {
    TRY(const auto trust, trust_variables(*remote.ca_file, chosen_data_dir(data_dir)));
    variables.insert(variables.end(), trust.begin(), trust.end());
  }
  std::string lines;
  for (const auto& [name, value] : variables)
    lines += fmt::format("export {}={}\n", name, shell_quote(value));
  return Loop{}.run(print(std::move(lines)));
}

}  // namespace airlock::cli
