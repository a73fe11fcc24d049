#include "frontends/tensorflow/text_proto.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include "proto/text_messages.pb.h"
#include "support/error.h"
#include "support/limits.h"
#include "support/text.h"

namespace tensorferry::tf {
namespace {

namespace protobuf = google::protobuf;

struct FirstError : protobuf::io::ErrorCollector {
  void AddError(int line, int, const std::string& message) override {
    if (text.empty()) text = fmt::format("line {}: {}", line + 1, printable(message));
  }
  std::string text;
};

struct AssetFinder : protobuf::TextFormat::Finder {
  const protobuf::Descriptor* FindAnyType(const protobuf::Message&, const std::string&,
                                          const std::string& name) const override {
    return name == "tensorflow.AssetFileDef" ? text::Asset::descriptor() : text::Skipped::descriptor();
  }
};

template <typename Message>
Bytes parse_text(std::string_view content) {
  FirstError error;
  const AssetFinder finder;
  protobuf::TextFormat::Parser parser;
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(limits::kNesting);
  parser.RecordErrorsTo(&error);
  parser.SetFinder(&finder);
  Message message;
  if (!parser.ParseFromString(without_byte_order_mark(content), &message))
    fail("it is truncated or malformed at {}", error.text);
  return Bytes(message.SerializeAsString());
}

}  // namespace

std::string first_text_field(std::string_view content) {
  constexpr size_t kLongestPreamble = 1 << 16;
  constexpr std::string_view kSpace = " \t\r\n";
  const std::string text = without_byte_order_mark(content.substr(0, kLongestPreamble));
  size_t start = text.find_first_not_of(kSpace);
  while (start != std::string::npos && text[start] == '#')
    start = text.find_first_not_of(kSpace, text.find('\n', start));
  const size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", start);
  const size_t next = text.find_first_not_of(kSpace, end);
  const bool opens_field = next != std::string::npos && (text[next] == ':' || text[next] == '{' || text[next] == '<');
  return opens_field ? text.substr(start, end - start) : "";
}

Bytes as_binary(const Bytes& content, MessageKind kind) {
  if (first_text_field(content.view()).empty()) return content;
  if (kind == MessageKind::kGraph) return parse_text<text::Graph>(content.view());
  if (kind == MessageKind::kStepList) return parse_text<text::StepList>(content.view());
  return kind == MessageKind::kMetaGraph ? parse_text<text::MetaGraph>(content.view())
                                         : parse_text<text::SavedModel>(content.view());
}

}  // namespace tensorferry::tf
