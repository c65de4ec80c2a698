// What calls.cc and renewal.cc share. Only they may include this: protobuf is slow to compile.
#pragma once

#include "link/channel.h"
#include "model/resources.h"
#include "wire/link.pb.h"

namespace airlock::link {

namespace pb = wire::link;

inline void put(Resources resources, pb::Size* out) {
  out->set_vcpu(resources.vcpu);
  out->set_memory_mib(resources.memory_mib);
  out->set_disk_mib(resources.disk_mib);
}

inline Resources get(const pb::Size& in) { return {in.vcpu(), in.memory_mib(), in.disk_mib()}; }

using Texts = google::protobuf::RepeatedPtrField<std::string>;

inline void put(const std::vector<std::string>& texts, Texts* out) { out->Add(texts.begin(), texts.end()); }
inline std::vector<std::string> get(const Texts& in) { return {in.begin(), in.end()}; }

inline Failure malformed() { return fail(Code::kUnavailable, "the peer sent a malformed message"); }

template <typename Message>
Result<Message> parse_as(std::string_view bytes) {
  Message in;
  if (bytes.size() > kLargestMessage || !in.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return malformed();
  }
  return in;
}

}  // namespace airlock::link
