#include "guest/output_log.h"

#include <algorithm>

namespace airlock::guest {

void OutputLog::append(wire::Output::Source source, std::string_view data) {
  end_ += data.size();
  chunks_.push_back({.source = source, .seq = ++seq_, .end = end_, .data = std::string{data}});
  size_ += data.size() + kChunkOverhead;
  total_ += data.size() + kChunkOverhead;
  shrink(kCapacity, end_);
}

void OutputLog::shrink(size_t size, uint64_t keep_from) {
  while (size_ > size && chunks_.front().end <= keep_from) {
    const size_t freed = chunks_.front().data.size() + kChunkOverhead;
    size_ -= freed;
    total_ -= freed;
    chunks_.pop_front();
  }
}

std::optional<wire::Reply> OutputLog::read(uint64_t& position) const {
  if (position >= end_) return std::nullopt;
  wire::Reply reply;
  if (position < begin()) {
    position = begin();
    reply.mutable_gap()->set_position(position);
    return reply;
  }
  const Chunk& chunk = *std::ranges::upper_bound(chunks_, position, {}, &Chunk::end);
  const size_t unread = chunk.end - position;
  wire::Output& output = *reply.mutable_output();
  output.set_source(chunk.source);
  output.set_seq(chunk.seq);
  output.set_position(chunk.end);
  output.set_data(chunk.data.data() + chunk.data.size() - unread, unread);
  position = chunk.end;
  return reply;
}

}  // namespace airlock::guest
