// Takes the samples. The floor and the subject take turns, so that a drift of the machine touches both alike.
#pragma once

#include <vector>

#include "bench/floor/route.h"
#include "bench/floor/server_process.h"

namespace airlock::bench {

struct Plan {
  int creates = 30;
  int commands = 300;
  int transfers = 10;
  uint64_t transfer_mib = 128;
  uint64_t large_mib = 1024;
};

// Samples with the same index were taken one right after the other.
struct Comparison {
  std::vector<Duration> floor;
  std::vector<Duration> subject;
  Duration server_cpu{};  // Over the whole comparison, so with what a sample leaves to the background.
  Duration elapsed{};     // From the first sample to the last.
};

struct Results {
  Comparison create;                            // Until the first output.
  std::vector<Duration> server_cpu_per_create;  // Until the reply, so without the command and the delete.
  std::vector<Duration> launcher_cpu_per_create;
  std::vector<Duration> driver_cpu_per_create;  // This process's, for the floor.
  Comparison command;
  Comparison upload;
  Comparison download;
  Memory after_transfers;
  Memory after_large_transfer;
  Memory idle_at_start;
  Memory idle_at_end;
};

// Fills in all but `idle_at_start`. Gives up on any sample that takes more than ten minutes.
Task<Result<Results>> measure(Plan plan, Route& floor, Route& subject, const ServerProcess& server,
                              Clock& clock);

}  // namespace airlock::bench
