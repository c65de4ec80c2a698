#include <limits>

#include "api/native/limits.h"
#include "api/native/schemas.h"

namespace airlock::api::native::schemas {
namespace {

using namespace shape;  // NOLINT(google-build-using-namespace): this file is written in that vocabulary.

Schema file_request(std::string_view name, std::vector<Property> own) {
  own.push_back(maybe("user", user()));
  return object(std::move(own)).named(name);
}

}  // namespace

Schema create_watch() {
  return file_request("CreateFileWatchRequest", {{"path", path()}, maybe("recursive", boolean())});
}

Schema stat_file() { return file_request("StatFileRequest", {{"path", path()}}); }

Schema list_files() {
  return file_request("ListFilesRequest", {{"path", path()}, maybe("depth", integer(1, 2048))});
}

Schema read_file() {
  return file_request("ReadFileRequest", {{"path", path()},
                                          {"length", integer(0, kMostInlineFileBytes)},
                                          maybe("offset", integer(0, std::numeric_limits<int64_t>::max()))});
}

Schema write_file() {
  return file_request("WriteFileRequest", {{"path", path()},
                                           {"data_base64", base64().described("At most 16 MiB, decoded.")},
                                           maybe("append", boolean()),
                                           maybe("parents", boolean())});
}

Schema write_files() {
  const Schema entry = object({{"path", path()}, {"data_base64", base64()}, maybe("append", boolean())});
  return file_request(
      "WriteFilesRequest",
      {{"entries", array(entry, 0, kMostBatchFiles).described("At most 3 MiB in all, decoded.")},
       maybe("parents", boolean())});
}

Schema make_directory() {
  return file_request("MakeDirectoryRequest",
                      {{"path", path()}, maybe("parents", boolean().described("True by default."))});
}

Schema remove_file() {
  return file_request("RemoveFileRequest", {{"path", path()}, maybe("recursive", boolean())});
}

Schema rename_file() {
  return file_request("RenameFileRequest", {{"old_path", path()}, {"new_path", path()}});
}

Schema file_info() {
  return object({{"path", string()},
                 {"name", string()},
                 {"file_type", one_of({"file", "directory", "symlink", "other"})},
                 {"size_bytes", integer()},
                 {"mode", integer().described("The permission bits, without the file's type.")},
                 {"modified_at", time()},
                 {"owner_uid", integer()},
                 {"owner_gid", integer()},
                 {"symlink_target", string().or_null()},
                 {"link_count", integer()}})
      .named("FileInfo");
}

}  // namespace airlock::api::native::schemas
