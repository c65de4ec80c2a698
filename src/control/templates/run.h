// A build that has started, and not yet been recorded as ended.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "control/templates/build_log.h"
#include "control/templates/builds.h"

namespace airlock::control {

struct Builds::Run {
  // Gives it up, unless its release is already on its way to the database.
  void stop(const Error& why) {
    if (!stopped) stopped = why;
    changed.notify_all();
  }

  Task<> until_stopped() {
    while (!stopped) co_await changed.wait();
  }

  Task<> until_finished() {
    while (!build.finished()) co_await changed.wait();
  }

  // Or until it has finished.
  Task<> until_more_lines_than(size_t count) {
    while (log.lines().size() <= count && !build.finished()) co_await changed.wait();
  }

  std::span<const BuildLine> unsaved_lines() const { return std::span{log.lines()}.subspan(saved_lines); }

  Build build;
  Recipe recipe;
  std::string image_key;                           // If it is that of an image's first use.
  bool is_pull = false;                            // Its release then replaces one that the image has.
  BuiltIn* built_in = nullptr;                     // If it is that of a built-in template.
  int64_t place = 0;                               // Among its template's builds.
  std::vector<std::shared_ptr<const void>> holds;  // Of the uploads and the secrets that its recipe names.

  BuildLog log;
  std::string step;  // The one that it last spoke of.
  size_t saved_lines = 0;
  std::optional<Error> stopped;
  Result<std::shared_ptr<const Release>> outcome;  // Once it has finished.
  Notifier changed;
};

}  // namespace airlock::control
