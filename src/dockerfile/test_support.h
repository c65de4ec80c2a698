// Plans in a form that a test can spell out.
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <fmt/ranges.h>

#include "base/test_support.h"
#include "dockerfile/plan.h"

namespace airlock::dockerfile {

using Lines = std::vector<std::string>;

inline std::string bytes_of(const Upload& upload) {
  std::string bytes;
  const Reader read = upload.open();
  for (std::string_view piece; !(piece = must(read())).empty();) bytes += piece;
  return bytes;
}

// "directory/", "link -> target" or "file=content".
inline Lines listing_of(const Upload& upload) {
  const std::string bytes = bytes_of(upload);
  const std::unique_ptr<archive, decltype(&archive_free)> reader{archive_read_new(), archive_free};
  archive_read_support_format_tar(reader.get());
  EXPECT_EQ(archive_read_open_memory(reader.get(), bytes.data(), bytes.size()), ARCHIVE_OK);
  Lines lines;
  for (archive_entry* entry = nullptr; archive_read_next_header(reader.get(), &entry) == ARCHIVE_OK;) {
    EXPECT_EQ(archive_entry_mtime(entry) + archive_entry_uid(entry) + archive_entry_gid(entry), 0);
    std::string& line = lines.emplace_back(archive_entry_pathname(entry));
    if (archive_entry_filetype(entry) == AE_IFLNK) line += std::string{" -> "} + archive_entry_symlink(entry);
    if (archive_entry_filetype(entry) != AE_IFREG) continue;
    std::string content(static_cast<size_t>(archive_entry_size(entry)), '\0');
    archive_read_data(reader.get(), content.data(), content.size());
    line += '=' + content;
  }
  return lines;
}

struct Describer {
  std::string operator()(const ImageSource& image) const { return "image " + image.reference; }
  std::string operator()(const recipe::OtherTemplate& other) const { return "template " + other.reference; }
  std::string operator()(const recipe::EarlierStage& stage) const {
    return fmt::format("stage {}", stage.index);
  }
  std::string operator()(const recipe::Scratch&) const { return "scratch"; }
  std::string operator()(const recipe::FromUpload&) const { return "upload"; }
  std::string operator()(const recipe::Run& run) const {
    return fmt::format("run {}", fmt::join(run.argv, "|"));
  }
  std::string operator()(const recipe::SetArgument& set) const { return "arg " + set.name + '=' + set.word; }
  std::string operator()(const recipe::SetDirectory& set) const { return "directory " + set.word; }
  std::string operator()(const recipe::SetUser& set) const { return "user " + set.word; }
  std::string operator()(const recipe::SetEnv& set) const {
    std::string text;
    for (const auto& [name, word] : set.words) text += fmt::format("|{}={}", name, word);
    return "env " + text.substr(1);
  }
  std::string operator()(const recipe::Copy& copy) const {
    return fmt::format("{} {} of {} to {} for {}{}", copy.unpacks_archives ? "add" : "copy",
                       fmt::join(copy.sources, "|"), std::visit(*this, copy.from), copy.destination,
                       copy.owner, copy.mode ? fmt::format(" mode {:o}", *copy.mode) : "");
  }
  std::string operator()(const auto&) const { return "unexpected"; }
};

inline Lines describe(const Plan& plan) {
  Lines lines;
  for (const recipe::Stage& stage : plan.recipe.stages) {
    lines.push_back(std::visit(Describer{}, stage.source));
    for (const recipe::Step& step : stage.steps) lines.push_back(std::visit(Describer{}, step.action));
  }
  const Startup& startup = plan.recipe.startup;
  if (!startup.start.empty()) lines.push_back(fmt::format("start {}", fmt::join(startup.start, "|")));
  if (!startup.ready.empty()) lines.push_back(fmt::format("ready {}", fmt::join(startup.ready, "|")));
  return lines;
}

}  // namespace airlock::dockerfile
