#pragma once

#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

#include <concepts>
#include <optional>
#include <string>
#include <string_view>

#include "report/findings.hpp"

namespace forebay::cli {

/// Writes JSON as it goes, since a tree of a page's million numbers would cost more than the rest of the
/// report.
template <class Writer>
class JsonWriter {
 public:
  [[nodiscard]] std::string text() const { return {buffer_.GetString(), buffer_.GetSize()}; }

  void put(bool value) { writer_.Bool(value); }
  void put(double value) { writer_.Double(value); }
  void put(std::signed_integral auto value) { writer_.Int64(value); }
  void put(std::unsigned_integral auto value) { writer_.Uint64(value); }
  void put(std::nullopt_t /*none*/) { writer_.Null(); }
  void put(const char* value) { writer_.String(value); }
  /// It must be valid UTF-8.
  void put(const std::string& value) { writer_.String(value.data(), static_cast<unsigned>(value.size())); }
  /// A function writes an object's fields.
  void put(const std::invocable auto& fields) {
    writer_.StartObject();
    fields();
    writer_.EndObject();
  }
  template <class Value>
  void put(const std::optional<Value>& value) {
    value ? put(*value) : put(std::nullopt);
  }
  template <class Value>
  void put(const std::vector<Value>& values) {
    each(values, [&](const Value& value) { put(value); });
  }
  void put(const Finding& finding) {
    put([&] {
      field("kind", finding.kind);
      field("topic", finding.topic);
      field("headline", finding.headline);
      field("details", finding.details);
    });
  }

  void field(const char* key, const auto& value) {
    writer_.Key(key);
    put(value);
  }
  void field_if(bool known, const char* key, const auto& value) {
    known ? field(key, value) : field(key, std::nullopt);
  }

  /// An array with what `write` puts for each item.
  void each(const auto& items, const auto& write) {
    writer_.StartArray();
    for (const auto& item : items) write(item);
    writer_.EndArray();
  }
  /// A field with an array of `pick(item)`.
  void values(const char* key, const auto& items, const auto& pick) {
    writer_.Key(key);
    each(items, [&](const auto& item) { put(pick(item)); });
  }
  /// A field with an array of objects.
  void objects(const char* key, const auto& items, const auto& fields) {
    writer_.Key(key);
    each(items, [&](const auto& item) { put([&] { fields(item); }); });
  }

 protected:
  rapidjson::StringBuffer buffer_;
  Writer writer_{buffer_};
};

}  // namespace forebay::cli
