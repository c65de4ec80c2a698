// The directory whose files COPY and ADD may take. Nothing is read until one of them asks.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dockerfile/archive.h"
#include "dockerfile/ignore.h"

namespace airlock::dockerfile {

inline constexpr size_t kMostEntries = 1'000'000;  // Of one COPY.

class Context {
 public:
  struct Selection {
    Entries entries;
    std::vector<std::string> patterns;  // The sources, clean, but for wildcards that match nothing.
    std::vector<std::string> skipped;   // Sockets, pipes and devices.
  };

  Context(Path root, Path dockerfile, size_t most_entries = kMostEntries)
      : root_{std::move(root)}, dockerfile_{std::move(dockerfile)}, most_entries_{most_entries} {}

  // Adds what `source` matches. As in Docker, a link that it names stands for its target, which must be in
  // the context; and a link beneath a directory that it names is a link.
  Result<> select(std::string_view source, Selection& selection);

 private:
  struct Place {
    std::string name;  // In the archive.
    Path path;         // On this machine, through no link.
    Ignore::Verdict verdict;
    struct stat status{};
  };

  Result<> open();
  Result<bool> match(const Place& place, std::span<const std::string_view> parts, Selection& selection) const;
  Result<bool> match_name(const Place& directory, const std::string& name,
                          std::span<const std::string_view> rest, Selection& selection) const;
  Result<bool> add_tree(const Place& place, Selection& selection) const;

  static Result<Place> enter(const Place& directory, const std::string& name);
  Result<Place> follow(Place place) const;
  Failure excluded(const Place& place) const;

  Path root_;
  Path dockerfile_;
  size_t most_entries_;
  std::optional<Ignore> ignore_;
  Path ignore_file_;
};

}  // namespace airlock::dockerfile
