// Between this component's values and the protocol's messages. For use inside this component only.
//
// The read functions are where a guest's claims are checked: each refuses a reply of another kind, and one
// that is out of bounds.
#pragma once

#include "agent/client.h"
#include "wire/guest.pb.h"

namespace airlock::agent {

wire::Command to_message(const ProcessSpec& spec);
wire::Selector to_message(const ProcessSelector& selector);
wire::TerminalSize to_message(TerminalSize size);
wire::Location to_message(const Location& location);
void add_pairs(const std::map<std::string, std::string>& pairs,
               google::protobuf::RepeatedPtrField<wire::Pair>& to);

struct Attached {
  ProcessInfo process;
  uint64_t position = 0;
};

struct Reading {
  FileInfo file;
  std::optional<uint64_t> length;
};

Result<> read_done(const wire::Reply& reply);
Result<Usage> read_usage(const wire::Reply& reply);
Result<Hello> read_hello(const wire::Reply& reply);
Result<ProcessInfo> read_process(const wire::Reply& reply);
Result<Attached> read_attached(const wire::Reply& reply);
Result<ProcessEvent> read_process_event(wire::Reply reply);
Result<FileInfo> read_file_info(const wire::Reply& reply);
Result<Reading> read_reading(const wire::Reply& reply);
Result<FileEvent> read_file_event(const wire::Reply& reply);

}  // namespace airlock::agent
