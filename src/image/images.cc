#include "image/images.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <list>

#include "base/crypto.h"
#include "base/defer.h"
#include "image/adoption.h"
#include "image/archive.h"
#include "image/kernel.h"
#include "image/recipe.h"

namespace airlock::image {
namespace {

constexpr size_t kMaxModuleBytes = 64 * kMiB;

// By size alone: hashing a gigabyte would delay every start.
bool holds(const Path& directory, std::initializer_list<Blob> blobs) {
  for (const Blob& blob : blobs) {
    std::error_code error;
    if (std::filesystem::file_size(blob_path(directory, blob), error) != blob.size_bytes) return false;
  }
  return true;
}

bool holds(const Path& directory, const Images& images) {
  return holds(directory, {images.kernel, images.initramfs, images.base_layer});
}

Result<Kernel> unpack_named_kernel(const Path& path, std::string_view content) {
  auto kernel = unpack_kernel(content);
  if (!kernel) return while_doing("use the kernel " + path.native(), kernel.error());
  return kernel;
}

Result<std::string> pack_modules(const std::vector<Path>& files) {
  std::list<std::string> contents;
  std::vector<ArchiveEntry> entries{{.name = "modules", .mode = S_IFDIR | 0755}};
  for (const Path& file : files) {
    TRY(const std::string packed, read_file(file, kMaxModuleBytes));
    TRY(contents.emplace_back(), decompress(packed, kMaxModuleBytes));
    const Path name = file.extension() == ".ko" ? file.filename() : file.stem();
    entries.push_back({.name = "modules" / name, .mode = S_IFREG | 0644, .content = contents.back()});
  }
  return make_cpio(entries);
}

Result<std::string> pack_agent(std::string_view agent) {
  return make_cpio(std::array{
      ArchiveEntry{.name = "dev", .mode = S_IFDIR | 0755},
      ArchiveEntry{.name = "dev/console", .mode = S_IFCHR | 0600, .device = makedev(5, 1)},
      ArchiveEntry{.name = "init", .mode = S_IFREG | 0755, .content = agent},
      ArchiveEntry{.name = "modules", .mode = S_IFDIR | 0755},
  });
}

// One call of prepare(). Blobs are durable before the manifest names them, and all else happens in a scratch
// directory, so there is no moment at which being killed does harm.
class Preparation {
 public:
  explicit Preparation(const Options& options)
      : options_{options},
        directory_{std::filesystem::absolute(options.directory)},
        // A name of its own, as the processes of a killed run may not all have gone yet.
        scratch_{directory_ / "scratch" / to_hex(random_bytes(4))} {}

  Result<Images> run() {
    std::optional<std::string> own_kernel;
    if (options_.kernel) {
      TRY(own_kernel, read_file(*options_.kernel, kMaxKernelBytes));
    }
    TRY(make_directories(directory_ / "blobs"));
    TRY(const Fd lock, take_turn());
    const Defer clean_up{[&] { std::ignore = remove_tree(scratch_.parent_path()); }};

    TRY(Manifest manifest, previous_manifest());
    const std::string inputs =
        sha256(recipe_digest() + sha256(options_.guest_agent) + (own_kernel ? sha256(*own_kernel) : ""));
    if (manifest.inputs == inputs && holds(directory_, manifest.images)) return manifest.images;

    std::optional<Kernel> kernel;
    if (own_kernel) {
      TRY(kernel, unpack_named_kernel(*options_.kernel, *own_kernel));
    }
    TRY(make_scratch());
    Debian& debian = manifest.debian;
    if (debian.recipe != recipe_digest() ||
        !holds(directory_, {debian.layer, debian.kernel, debian.modules})) {
      TRY(debian, fetch_debian());
    }
    TRY(manifest.images, assemble(debian, kernel));
    manifest.inputs = inputs;
    TRY(record(manifest));
    return manifest.images;
  }

  Result<> take_over(const Manifest& theirs, const Fetch& fetch) const {
    TRY(make_directories(directory_ / "blobs"));
    TRY(const Fd lock, take_turn());
    const Defer clean_up{[&] { std::ignore = remove_tree(scratch_.parent_path()); }};

    TRY(const Manifest ours, previous_manifest());
    const Debian& debian = theirs.debian;
    if (ours.debian == debian && holds(directory_, {debian.layer, debian.kernel, debian.modules})) return {};
    TRY(make_scratch());
    for (const Blob& blob : blobs_of(theirs)) {
      if (holds(directory_, {blob})) continue;
      say(fmt::format("Fetching image {:.12}, of {} MiB", blob.digest, blob.size_bytes / kMiB));
      TRY(fetch(blob, scratch_ / "fetched"));
      TRY(const Blob stored, store_file(scratch_ / "fetched"));
      if (stored != blob) return fail(Code::kInternal, "image {} is not what its digest says", blob.digest);
    }
    return record(theirs);
  }

 private:
  Result<> record(const Manifest& manifest) const {
    TRY(replace_file(scratch_ / "manifest", to_text(manifest), 0644));
    return rename_durably(scratch_ / "manifest", directory_ / "manifest");
  }

  void say(std::string_view line) const {
    if (options_.progress) options_.progress(line);
  }

  // Locks the directory itself: copies made with hard links would share a lock file.
  Result<Fd> take_turn() const {
    TRY(Fd lock, open_file(directory_, O_RDONLY | O_DIRECTORY));
    if (::flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
    say("Waiting for another setup of this directory");
    if (::flock(lock.get(), LOCK_EX) < 0) return errno_error("lock {}", directory_.native());
    return lock;
  }

  // A damaged one counts as none, since setup is its repair. A newer Airlock's is left alone.
  Result<Manifest> previous_manifest() const {
    auto manifest = read_manifest(directory_);
    if (manifest) return manifest;
    const Code code = manifest.error().code;
    return code == Code::kNotFound || code == Code::kInvalid || code == Code::kTooLarge ? Manifest{}
                                                                                        : manifest;
  }

  // Closed to others: it will hold set-uid programs, and perhaps a proxy's password.
  Result<> make_scratch() const {
    std::ignore = remove_tree(scratch_.parent_path());
    TRY(make_directory(scratch_.parent_path(), 0700));
    return make_directory(scratch_, 0700);
  }

  Result<Debian> fetch_debian() const {
    say("Making the base layer from Debian 13; this takes a few minutes, once");
    TRY(const RecipeOutput output, run_recipe(scratch_, options_));
    say("Storing the base layer and the kernel");
    TRY(const std::string vmlinuz, read_file(output.vmlinuz, kMaxKernelBytes));
    TRY(const Kernel kernel, unpack_named_kernel("from Debian", vmlinuz));
    TRY(const std::string modules, pack_modules(output.modules));
    Debian debian{.recipe = recipe_digest(), .kernel_release = kernel.release};
    TRY(debian.kernel, store(kernel.elf));
    TRY(debian.modules, store(modules));
    TRY(debian.layer, store_file(output.layer));
    return debian;
  }

  Result<Images> assemble(const Debian& debian, const std::optional<Kernel>& own_kernel) const {
    Images images{.kernel = debian.kernel,
                  .base_layer = debian.layer,
                  .kernel_release = own_kernel ? own_kernel->release : debian.kernel_release,
                  .built_at = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now())};
    say("Making the initramfs for Linux " + images.kernel_release);
    if (own_kernel) {
      TRY(images.kernel, store(own_kernel->elf));
    }
    TRY(std::string initramfs, pack_agent(options_.guest_agent));
    if (images.kernel_release == debian.kernel_release) {
      TRY(const std::string modules, read_file(blob_path(directory_, debian.modules), kMaxModuleBytes));
      initramfs += modules;
    }
    TRY(images.initramfs, store(initramfs));
    return images;
  }

  Result<Blob> store(std::string_view content) const {
    TRY(replace_file(scratch_ / "blob", content, 0600));
    return store_file(scratch_ / "blob");
  }

  Result<Blob> store_file(const Path& file) const {
    struct stat info{};
    if (::chmod(file.c_str(), 0444) < 0 || ::stat(file.c_str(), &info) < 0) {
      return errno_error("store {}", file.native());
    }
    Blob blob{.size_bytes = static_cast<uint64_t>(info.st_size)};
    TRY(blob.digest, sha256_of_file(file));
    if (holds(directory_, {blob})) return blob;
    TRY(sync_path(file));
    TRY(rename_durably(file, blob_path(directory_, blob)));
    return blob;
  }

  const Options& options_;
  Path directory_;
  Path scratch_;
};

}  // namespace

Result<Manifest> read_manifest(const Path& directory) {
  const Path path = directory / "manifest";
  TRY(const std::string text, read_file(path, 64 * kKiB));
  auto manifest = parse_manifest(text);
  if (!manifest) return while_doing("read " + path.native(), manifest.error());
  return manifest;
}

Result<Images> prepare(const Options& options) { return Preparation{options}.run(); }

Result<Images> adopt(const Options& options, const Manifest& theirs, const Fetch& fetch) {
  if (theirs.debian.recipe != recipe_digest())
    return fail(Code::kInvalid, "the images are of another recipe");
  TRY(Preparation{options}.take_over(theirs, fetch));
  return prepare(options);
}

Result<Images> load(const Path& directory) {
  const auto manifest = read_manifest(directory);
  if (manifest && holds(directory, manifest->images)) return manifest->images;
  if (!manifest && manifest.error().code != Code::kNotFound) return Failure{manifest.error()};
  return fail(Code::kNotFound, "{} lacks a guest image; run: sudo airlock setup", directory.native());
}

Path blob_path(const Path& directory, const Blob& blob) { return directory / "blobs" / blob.digest; }

}  // namespace airlock::image
