// What lies at the root of a guest's writable disk. A template's layer is the disk of the VM that built it,
// so it has the same.
#pragma once

namespace airlock::disk_layout {

inline constexpr const char* kUpper = "upper";  // The overlay's changes.
inline constexpr const char* kWork = "work";
inline constexpr const char* kData = "data";  // Is /data.

// The files of an image. Where this is present, it takes the place of the base layer in the overlay.
inline constexpr const char* kImage = "image";

// RunDefaults, as text. Only a sealed disk has them.
inline constexpr const char* kDefaults = "defaults";

}  // namespace airlock::disk_layout
