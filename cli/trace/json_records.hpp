#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trace/input.hpp"

namespace forebay::cli {

/// A string or number that is wanted of each record.
struct JsonField {
  std::string_view key;
  bool nested = false;  ///< In an object that is a member of the record, such as "args".
};

/// The wanted fields of one JSON object.
class JsonRecord {
 public:
  /// The value's text, by the field's place among those wanted. Empty if the record lacks it.
  [[nodiscard]] std::string_view operator[](std::size_t field) const {
    return (present >> field & 1) != 0 ? std::string_view{values[field]} : "";
  }

  std::string array;  ///< The key of the array that the record is in, if that has one.
  std::vector<std::string> values;
  std::uint32_t present = 0;
};

/// A reader throws this for an invalid record. It becomes a `BadInput` with the line number.
struct BadRecord {
  std::string cause;
};

enum class JsonShape : std::uint8_t {
  lines,   ///< Each record is a document.
  arrays,  ///< The records are in an array that is the document, or in arrays that are its members.
};

/// Hands over each record as it is read, keeping nothing else, so that a file of any size can be read.
/// Returns false if the file is cut short. Throws `BadInput`.
[[nodiscard]] bool read_json_records(Input& input, JsonShape shape, std::span<const JsonField> fields,
                                     const std::function<void(const JsonRecord&)>& take);

}  // namespace forebay::cli
