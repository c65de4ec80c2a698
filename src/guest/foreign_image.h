// What the base layer brings by itself, and an image from elsewhere may lack.
#pragma once

#include "base/files.h"

namespace airlock::guest {

// Gives the root file system at `top` /tmp, /run and a resolver, and clears the way to the files that the
// agent reads and writes: an image may have a link to a device there, or a pipe that nobody will ever open.
// What fails is skipped, as a sandbox whose disk is full must still boot.
void furnish_image(const Path& top);

// The kernel runs this, as its modprobe, in a guest with an image. It is the agent's own program.
inline constexpr std::string_view kModuleLoader = "/proc/1/exe";

// Keeps `base_layer` for good, and has the kernel call kModuleLoader.
Result<> load_modules_from(Fd base_layer);

// The loader's whole work: becomes the base layer's modprobe. Returns only if it cannot.
void run_modprobe(char** arguments);

}  // namespace airlock::guest
