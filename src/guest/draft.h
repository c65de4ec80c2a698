// An upload, kept beside its target under a hidden name until it is whole.
#pragma once

#include <optional>
#include <string_view>

#include "guest/file_access.h"

namespace airlock::guest {

// A watch reports no draft, and tells from the name whether its commit made a file or changed one.
inline constexpr std::string_view kDraftPrefix = ".airlock-upload-";
inline constexpr std::string_view kNewFileDraftPrefix = ".airlock-upload-new-";

// The target changes only in a commit that succeeds. A file may be replaced by whoever may write to it,
// whatever its directory allows, as if it were written in place.
class Draft {
 public:
  Draft(const FileAccess& access, const wire::WriteFile& request) : access_{access}, request_{request} {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() { discard(); }

  Result<> open();
  Result<> write(std::string_view data);
  Result<wire::File> commit();
  void discard();

 private:
  Result<> inspect_target();
  Result<> create();
  Result<> set_attributes(const Fd& file) const;
  Result<> replace_target();
  Result<> append_to_target();
  Result<> copy_to(const Fd& target) const;
  mode_t final_mode() const;

  const FileAccess& access_;
  const wire::WriteFile& request_;
  Path target_;  // After symbolic links.
  Fd directory_;
  std::optional<struct stat> old_;
  std::string name_;
  Fd file_;
};

}  // namespace airlock::guest
