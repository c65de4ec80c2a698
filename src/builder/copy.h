// The steps that bring files into a root file system, or out of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "builder/input.h"
#include "builder/tree.h"

namespace airlock::builder {

struct CopyOrder {
  std::vector<std::string> sources;  // See pattern.h.
  std::string destination;           // As expand_home takes it.
  std::string user;
  std::string owner;  // If it is empty, files keep those that the archive gives them.
  std::optional<mode_t> mode;

  // A source that is a tar archive then stands for its contents. They keep their owners unless `owner` is
  // another than root.
  bool unpacks_archives = false;
};

// Docker's COPY and ADD, with `archive` as the context.
Result<> copy_in(const Tree& root, const CopyOrder& order, const Input& archive);

// Writes an archive in which `sources` match what they do in `root`.
Result<> copy_out(const Tree& root, const std::vector<std::string>& sources, const Fd& output);

// What the guest mounts for itself, and so is no part of a template.
bool is_in_memory(const Tree& root, std::string_view path);

// Gives its absolute path.
Result<std::string> make_directory_for(const Tree& root, std::string_view path, std::string_view user);

}  // namespace airlock::builder
