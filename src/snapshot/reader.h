// Reads a snapshot's data out of its packs.
#pragma once

#include "snapshot/manifest.h"
#include "snapshot/pins.h"
#include "snapshot/store.h"

namespace airlock::snapshot {

// "snapshot ID: <message>".
Failure about_snapshot(const SnapshotId& id, Error error);

// `hold` pins the manifest's packs. Fails only in an outage.
Result<std::unique_ptr<Reader>> make_reader(Vault vault, const SnapshotId& id, Manifest manifest,
                                            std::unique_ptr<Pins::Hold> hold, const Tuning& tuning);

}  // namespace airlock::snapshot
