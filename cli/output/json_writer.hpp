#pragma once

#include <rapidjson/prettywriter.h>
#include <rapidjson/stringbuffer.h>

#include <cmath>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "output/words.hpp"

namespace forebay::cli {

/// Writes JSON as it goes, since a tree of a page's million numbers would cost more than the rest of the
/// report.
template <class Writer>
class JsonWriter {
 public:
  JsonWriter() {
    if constexpr (requires { writer_.SetIndent(' ', 2); }) writer_.SetIndent(' ', 2);
  }

  [[nodiscard]] std::string text() const { return {buffer_.GetString(), buffer_.GetSize()}; }

  void put(bool value) { writer_.Bool(value); }
  void put(double value) { std::isfinite(value) ? writer_.Double(value) : writer_.Null(); }
  void put(std::signed_integral auto value) { writer_.Int64(value); }
  void put(std::unsigned_integral auto value) { writer_.Uint64(value); }
  void put(std::nullopt_t /*none*/) { writer_.Null(); }
  void put(const char* value) { writer_.String(value); }
  /// A label or a file's name need not be UTF-8.
  void put(const std::string& value) {
    const std::string valid = valid_utf8(value);
    writer_.String(valid.data(), static_cast<unsigned>(valid.size()));
  }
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
  template <class Value>
    requires requires(const Value& value, JsonWriter& json) { value.write_fields(json); }
  void put(const Value& value) {
    put([&] { value.write_fields(*this); });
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

 private:
  rapidjson::StringBuffer buffer_;
  Writer writer_{buffer_};
};

/// What --json prints. It is ASCII, so that no label can steer the terminal.
using PrintedJson =
    JsonWriter<rapidjson::PrettyWriter<rapidjson::StringBuffer, rapidjson::UTF8<>, rapidjson::ASCII<>>>;

}  // namespace forebay::cli
