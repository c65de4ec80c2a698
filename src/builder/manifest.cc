#include "builder/manifest.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <set>
#include <utility>

#include "base/text.h"
#include "builder/tree.h"
#include "model/builder_calls.h"
#include "model/checks.h"
#include "model/egress/ascii.h"

namespace airlock::builder {
namespace {

namespace json = boost::json;

constexpr int kMostIndexes = 4;
constexpr size_t kLongestComplaint = 300;
constexpr size_t kLongestToken = 32 * kKiB;

// Writers differ in what they leave out or make null. So what is missing, or of another type, reads as empty.
class View {
 public:
  explicit View(const json::value* value) : value_{value} {}

  View operator[](std::string_view key) const {
    const json::object* const object = value_ != nullptr ? value_->if_object() : nullptr;
    return View{object != nullptr ? object->if_contains(key) : nullptr};
  }

  bool is_set() const { return value_ != nullptr && !value_->is_null(); }
  std::string_view text() const {
    return is_set() && value_->is_string() ? value_->get_string().subview() : "";
  }
  int64_t number() const { return is_set() && value_->is_int64() ? value_->get_int64() : -1; }

  std::vector<View> items() const {
    std::vector<View> all;
    if (!is_set() || !value_->is_array()) return all;
    all.reserve(value_->get_array().size());
    for (const json::value& item : value_->get_array()) all.emplace_back(&item);
    return all;
  }

 private:
  const json::value* value_;
};

Result<json::value> parse_json(std::string_view text, std::string_view what) {
  boost::system::error_code error;
  json::value value = json::parse(text, error);
  if (error) return fail(Code::kInvalid, "{} is not JSON ({})", what, error.message());
  return value;
}

Result<Blob> to_blob(View descriptor) {
  const std::string_view digest = descriptor["digest"].text();
  if (!is_secret(digest, "sha256:")) {
    return fail(Code::kUnsupported, "only SHA-256 digests are supported, not \"{}\"", digest.substr(0, 80));
  }
  const int64_t size = descriptor["size"].number();
  if (size < 0) return fail(Code::kInvalid, "{} has no size", digest);
  if (std::cmp_greater(size, builder_calls::kLargestArchive)) {
    return fail(Code::kTooLarge, "{} has more than {} GiB", digest, builder_calls::kLargestArchive / kGiB);
  }
  return Blob{.digest = std::string{digest}, .size = static_cast<uint64_t>(size)};
}

Result<std::string> read_verified(Result<Input> opened, const Blob& blob, std::string_view what) {
  TRY(Input input, std::move(opened));
  auto text = read_all(verified(std::move(input), blob), kLargestJson, "it");
  if (!text) return while_doing(fmt::format("{} {}", what, blob.digest), text.error());
  return text;
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

// The last four are what early versions of Docker pushed.
bool is_config_type(std::string_view type) {
  return is_one_of(
      type, {"application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json",
             "application/octet-stream", "application/json", "text/html", ""});
}

// Of a configuration or a descriptor's platform. What it leaves out fits.
bool runs_here(View holder) {
  return is_one_of(egress::lowered(holder["os"].text()), {"linux", ""}) &&
         is_one_of(egress::lowered(holder["architecture"].text()), {"amd64", "x86_64", "x86-64", ""});
}

std::string platform_of(View holder) {
  const std::string_view variant = holder["variant"].text();
  const bool is_plain = variant.empty() || variant == "v1";
  return fmt::format("{:.32}/{:.32}{}{:.32}", holder["os"].text(), holder["architecture"].text(),
                     is_plain ? "" : "/", is_plain ? "" : variant);
}

Failure other_platform(std::string_view platforms) {
  return fail(Code::kUnsupported, "the image is for {:.300}, and sandboxes have the architecture linux/amd64",
              platforms);
}

Failure several_images(size_t count) {
  return fail(Code::kUnsupported, "the archive has several images ({}); save only the one to build from",
              count);
}

Result<> check_layer_count(size_t count) {
  if (count <= builder_calls::kMostLayers) return {};
  return fail(Code::kTooLarge, "an image may have at most {} layers, not {}", builder_calls::kMostLayers,
              count);
}

// Signatures, attestations and other artifacts sit in an index beside their images.
bool may_be_an_image(View descriptor) {
  const View notes = descriptor["annotations"];
  return is_one_of(descriptor["mediaType"].text(),
                   {"application/vnd.oci.image.manifest.v1+json", "application/vnd.oci.image.index.v1+json",
                    "application/vnd.docker.distribution.manifest.v2+json",
                    "application/vnd.docker.distribution.manifest.list.v2+json", ""}) &&
         is_config_type(descriptor["artifactType"].text()) && !notes["vnd.docker.reference.type"].is_set() &&
         !notes["io.containerd.manifest.subject"].is_set() &&
         descriptor["platform"]["os"].text() != "unknown";
}

// v1, v2 and so on, each of which needs more of the CPU.
std::string_view level_of(View descriptor) {
  const std::string_view variant = descriptor["platform"]["variant"].text();
  return variant.empty() ? "v1" : variant;
}

// The first of the lowest level, and one that names its architecture before one that does not.
Result<Blob> choose_manifest(View index, Several several) {
  std::vector<View> fitting;
  std::string others;
  for (const View& descriptor : index["manifests"].items()) {
    if (!may_be_an_image(descriptor)) continue;
    if (runs_here(descriptor["platform"])) {
      fitting.push_back(descriptor);
    } else {
      others.append(others.empty() ? "" : ", ").append(platform_of(descriptor["platform"]));
    }
  }
  if (fitting.empty())
    return others.empty() ? fail(Code::kInvalid, "the index lists no image") : other_platform(others);
  const View best = std::ranges::min(fitting, {}, [](View descriptor) {
    return std::pair{descriptor["platform"]["architecture"].text().empty(), level_of(descriptor)};
  });
  std::set<std::string_view> rivals;  // An image with two tags is listed twice.
  for (const View& descriptor : fitting) {
    if (level_of(descriptor) <= level_of(best)) rivals.insert(descriptor["digest"].text());
  }
  if (rivals.size() > 1 && several == Several::kRefused) return several_images(rivals.size());
  return to_blob(best);
}

Result<Blob> to_layer(View descriptor) {
  const std::string_view type = descriptor["mediaType"].text();
  if (!type.contains(".tar") || type.contains("encrypted") || type.contains("foreign")) {
    return fail(Code::kUnsupported, "a layer of the type \"{:.100}\" is not supported", type);
  }
  return to_blob(descriptor);
}

Result<Image> to_image(Store& store, View manifest, std::string digest) {
  if (manifest["schemaVersion"].number() == 1) {
    return fail(Code::kUnsupported,
                "the manifest has Docker's schema 1, which is obsolete; push the image again");
  }
  const std::string_view type = manifest["config"]["mediaType"].text();
  if (!manifest["config"].is_set() || !is_config_type(type)) {
    return fail(Code::kUnsupported, "it is not a container image: its configuration has the type \"{:.100}\"",
                type);
  }
  TRY(const Blob blob, to_blob(manifest["config"]));
  TRY(const std::string text, read_verified(store.open_blob(blob.digest), blob, "configuration"));
  TRY(Config config, parse_config(text));

  Image image{.digest = std::move(digest), .defaults = std::move(config.defaults)};
  const auto layers = manifest["layers"].items();
  TRY(check_layer_count(layers.size()));
  for (const View& descriptor : layers) {
    TRY(Blob layer, to_layer(descriptor));
    image.layers.push_back(std::move(layer));
  }
  return image;
}

}  // namespace

Result<Image> find_image(Store& store, std::string manifest, Several several) {
  for (int indexes = 0;; ++indexes) {
    TRY(const json::value document, parse_json(manifest, "the manifest"));
    const View view{&document};
    if (!view["manifests"].is_set()) return to_image(store, view, digest_of(manifest));
    if (indexes == kMostIndexes) return fail(Code::kTooLarge, "indexes may be at most {} deep", kMostIndexes);
    TRY(const Blob chosen, choose_manifest(view, several));
    TRY(manifest, read_verified(store.open_manifest(chosen.digest), chosen, "manifest"));
  }
}

Result<Config> parse_config(std::string_view text) {
  TRY(const json::value document, parse_json(text, "the image's configuration"));
  const View view{&document};
  if (!runs_here(view)) return other_platform(platform_of(view));

  const View settings = view["config"];
  const std::string_view directory = settings["WorkingDir"].text();
  Config config{.defaults = {.user = std::string{settings["User"].text()},
                             .cwd = directory.empty() ? "" : "/" + normal(directory)}};
  bool has_nul = config.defaults.user.contains('\0') || directory.contains('\0');
  for (const View& item : settings["Env"].items()) {
    const std::string_view variable = item.text();
    const size_t equals = variable.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    has_nul = has_nul || variable.contains('\0');
    config.defaults.env[std::string{variable.substr(0, equals)}] = variable.substr(equals + 1);
  }
  if (has_nul) return fail(Code::kInvalid, "the image's user, directory or variables contain NUL");
  for (const View& digest : view["rootfs"]["diff_ids"].items())
    config.layer_digests.emplace_back(digest.text());
  return config;
}

Result<SavedPaths> parse_saved_paths(std::string_view text) {
  TRY(const json::value document, parse_json(text, "manifest.json"));
  const auto images = View{&document}.items();
  if (images.empty()) return fail(Code::kInvalid, "manifest.json lists no image");
  if (images.size() > 1) return several_images(images.size());
  SavedPaths paths{.config = std::string{images[0]["Config"].text()}};
  for (const View& layer : images[0]["Layers"].items()) paths.layers.emplace_back(layer.text());
  TRY(check_layer_count(paths.layers.size()));
  return paths;
}

bool lists_manifests(std::string_view text) {
  const json::value document = parse_json(text, "").value_or(nullptr);
  return !View{&document}["manifests"].items().empty();
}

std::string parse_token(std::string_view text) {
  const json::value document = parse_json(text, "").value_or(nullptr);
  std::string_view token = View{&document}["token"].text();
  if (token.empty()) token = View{&document}["access_token"].text();
  const bool is_fit = token.size() <= kLongestToken && std::ranges::none_of(token, is_control);
  return is_fit ? std::string{token} : "";
}

std::string parse_complaint(std::string_view text) {
  const json::value document = parse_json(text, "").value_or(nullptr);
  const auto errors = View{&document}["errors"].items();
  if (!errors.empty()) text = errors[0]["message"].text();
  text = trim(text);
  return text.starts_with('<') ? ""
                               : std::string{text.substr(0, std::min(text.find('\n'), kLongestComplaint))};
}

}  // namespace airlock::builder
