// POST /files.
#include <set>

#include "api/e2b/envd/gunzip.h"
#include "api/e2b/envd/handlers.h"
#include "api/e2b/envd/multipart.h"
#include "api/e2b/envd/replies.h"
#include "api/e2b/envd/requests.h"

namespace airlock::api::e2b::envd {
namespace {

// A request's body, without its Content-Encoding.
class Body {
 public:
  static Result<Body> open(Call& call) {
    const auto encodings = call.exchange.request().headers.list("Content-Encoding");
    const auto is = [&](std::string_view name) {
      return encodings.size() == 1 && http::equal_ignoring_case(encodings[0], name);
    };
    if (is("gzip")) return Body{call, Gunzip{}};
    if (is("identity") || encodings.empty()) return Body{call, std::nullopt};
    return invalid_field("Content-Encoding", "must be gzip or identity");
  }

  // Valid until the next call. Empty only at the end of a body that was whole.
  Task<Result<std::string_view>> read() { return gunzip_ ? inflate() : call_.read_piece(); }

 private:
  Body(Call& call, std::optional<Gunzip> gunzip) : call_{call}, gunzip_{std::move(gunzip)} {}

  Task<Result<std::string_view>> inflate() {
    while (true) {
      CO_TRY(const auto piece,
             co_await call_.services.workers.run([&] { return gunzip_->inflate(packed_); }));
      if (!piece.empty()) co_return piece;
      CO_TRY(packed_, co_await call_.read_piece());
      if (!packed_.empty()) continue;
      CO_TRY(gunzip_->finish());
      co_return std::string_view{};
    }
  }

  Call& call_;
  std::optional<Gunzip> gunzip_;
  std::string_view packed_;
};

// The files of one request. Each takes its target's place once the next has been accepted, and the last once
// the body has proved whole.
class Files {
 public:
  Files(Call& call, agent::Client client, agent::Attributes metadata)
      : call_{call},
        client_{std::move(client)},
        options_{.parents = true, .attributes = std::move(metadata)} {}

  Task<Result<>> begin(std::string path) {
    if (path.empty()) co_return invalid_field("path", "is required, unless each part has a filename");
    CO_TRY(agent::Location location, locate(path, call_.options.user));
    path_bytes_ += path.size();
    if (!paths_.insert(std::move(path)).second) {
      co_return fail(Code::kInvalid, "the request has two files for {}", location.path);
    }
    CO_TRY(co_await commit());
    if (path_bytes_ + written_.text().size() > kMostUploadRecordBytes) {
      co_return fail(Code::kTooLarge, "the request has too many files; the first {} were written",
                     paths_.size() - 1);
    }
    if (!client_.usable()) {
      CO_TRY(client_, co_await call_.connect());
    }
    CO_TRY(writer_, co_await client_.write_file(std::move(location), options_));
    co_return Result<>{};
  }

  Task<Result<>> write(std::string_view data) { return writer_->write(data); }

  Task<Result<>> finish() {
    CO_TRY(co_await commit());
    co_return co_await call_.reply(std::move(written_));
  }

 private:
  Task<Result<>> commit() {
    if (!writer_) co_return Result<>{};
    CO_TRY(const agent::FileInfo file, co_await writer_->commit());
    writer_.reset();
    written_.push(uploaded_json(file));
    co_return Result<>{};
  }

  Call& call_;
  agent::Client client_;
  agent::WriteOptions options_;
  std::optional<agent::FileWriter> writer_;
  std::set<std::string> paths_;
  size_t path_bytes_ = 0;
  Json written_ = Json::array();
};

Task<Result<>> receive_raw(Body& body, Files& files, std::string path) {
  CO_TRY(co_await files.begin(std::move(path)));
  while (true) {
    CO_TRY(const std::string_view piece, co_await body.read());
    if (piece.empty()) co_return Result<>{};
    CO_TRY(co_await files.write(piece));
  }
}

// A `path` overrides every filename. That is what confines a signed URL to its path.
Task<Result<>> receive_parts(Body& body, Files& files, std::string path, MultipartParser parser) {
  bool in_file = false;
  while (true) {
    CO_TRY(const MultipartParser::Step step, parser.next());
    if (const auto* part = std::get_if<MultipartParser::Part>(&step)) {
      in_file = part->name == "file";
      if (in_file) CO_TRY(co_await files.begin(path.empty() ? part->filename : path));
    } else if (const auto* content = std::get_if<MultipartParser::Content>(&step)) {
      if (in_file) CO_TRY(co_await files.write(content->bytes));
    } else {
      CO_TRY(const std::string_view piece, co_await body.read());
      if (piece.empty()) co_return parser.finish();
      parser.feed(piece);
    }
  }
}

}  // namespace

Task<Result<>> upload(Call& call, agent::Client client) {
  const http::Request& request = call.exchange.request();
  // To ignore one of these would be to overwrite a file that the client meant to keep.
  for (const std::string_view header :
       {"Content-Range", "If-Match", "If-None-Match", "If-Unmodified-Since"}) {
    if (request.headers.get(header)) co_return invalid_field(header, "is not supported");
  }
  const std::string path{request.parameter("path").value_or("")};
  CO_TRY(HeaderValue type, HeaderValue::parse(request.headers.get("Content-Type").value_or("")));
  CO_TRY(agent::Attributes metadata, read_metadata(request.headers));
  CO_TRY(Body body, Body::open(call));
  Files files{call, std::move(client), std::move(metadata)};

  if (type.kind == "multipart/form-data") {
    CO_TRY(MultipartParser parser, MultipartParser::make(type.parameters["boundary"]));
    CO_TRY(co_await receive_parts(body, files, path, std::move(parser)));
  } else if (type.kind == "application/octet-stream") {
    CO_TRY(co_await receive_raw(body, files, path));
  } else {
    co_return invalid_field("Content-Type", "must be multipart/form-data or application/octet-stream");
  }
  co_return co_await files.finish();
}

}  // namespace airlock::api::e2b::envd
