#include "cli/host/node_id.h"

#include "base/id.h"
#include "base/text.h"

namespace airlock::cli {
namespace {

struct NodeIdKind {
  static constexpr std::string_view kPrefix = "node_";
};
using NodeId = Id<NodeIdKind>;

}  // namespace

Result<std::string> ensure_node_id(const Path& state_directory) {
  const Path file = state_directory / kNodeIdFile;
  if (!file_exists(file)) TRY(replace_file(file, NodeId::random().text() + '\n', 0644));
  TRY(const std::string text, read_file(file, kKiB));
  const auto id = NodeId::parse(trim(text));
  if (!id) return fail(Code::kInvalid, "{} {}", file.native(), id.error().message);
  return id->text();
}

}  // namespace airlock::cli
