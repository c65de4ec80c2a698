// The host's side of airlock-builder, which does a build's work with images and files inside its VM. All
// that it says is a guest's, and so is bounded and checked.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "control/build/workbench.h"
#include "control/templates/uploads.h"
#include "model/image_ref.h"
#include "model/run_defaults.h"

namespace airlock::control {

// What a reference meant when its registry was asked.
struct ResolvedImage {
  struct Layer {
    std::string digest;
    uint64_t size_bytes = 0;

    // Where the registry takes a login, if it was given one and asked for it. Only a builder that has read
    // nothing of any image is believed about that.
    std::string login_url;
  };

  // For the cache.
  static Result<ResolvedImage> parse(std::string_view text);
  std::string text() const;

  std::string digest;  // Of its manifest.
  std::vector<Layer> layers;
  RunDefaults defaults;  // As the image has them: an empty user or directory is one that it does not name.
};

// A recipe::Copy, with its words expanded.
struct CopyOrder {
  std::vector<std::string> sources;
  std::string destination;  // Absolute, or beginning with "~/" for the home of `user`.
  std::string user;         // The current one.
  std::string owner;        // If it is empty, files keep theirs.
  std::optional<uint32_t> mode;
  bool unpacks_archives = false;
};

// A call has no deadline but on silence, and may be cancelled; the builder is then of no more use.
class Tool {
 public:
  // Puts `program` in the guest's memory, never on its disk. The builder must outlive the tool.
  static Task<Result<Tool>> install(Workbench& builder, std::string_view program);

  // An image is put together beside the root file system, in a builder that began as `base` and has run
  // nothing else. The draft survives a capture. The first two set the builder's policy themselves.
  Task<Result<ResolvedImage>> resolve(ImageSource image);
  Task<Result<>> add_layer(ImageSource image, ResolvedImage::Layer layer);
  Task<Result<RunDefaults>> add_archive(ByteSource archive);

  // From its next boot the disk has the draft, which may be empty, and nothing of `base`.
  Task<Result<>> adopt_image();

  // The rest work on the root file system, which needs no shell or any other program.
  Task<Result<>> copy_in(CopyOrder order, ByteSource archive);

  // An archive of what `sources` match, from which copy_in takes the same sources.
  Task<Result<ByteSource>> copy_out(std::vector<std::string> sources);

  // What a sandbox has changed of its template, /data included; and the same changes made to another guest.
  Task<Result<ByteSource>> export_changes();
  Task<Result<>> import_changes(ByteSource changes);

  // With a home, and with sudo where there is that. One that exists is left as it is.
  Task<Result<>> add_account(std::string name);

  // Gives its absolute path. What it makes belongs to `user`. `path` is as a CopyOrder's destination.
  Task<Result<std::string>> make_directory(std::string path, std::string user);

  // Makes the disk fit to be a layer, with these defaults, whose user must exist. Nothing is written to it
  // from then on.
  Task<Result<>> seal(RunDefaults defaults);

 private:
  explicit Tool(Workbench& builder) : builder_{&builder} {}

  Task<Result<>> allow_pull(const ImageRef& image, const std::optional<RegistryLogin>& login,
                            std::string_view login_url);

  Workbench* builder_;
};

}  // namespace airlock::control
