#include "trace/json_records.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <algorithm>

#include "output/format.hpp"
#include "trace/limits.hpp"

namespace forebay::cli {
namespace {

// NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static): RapidJSON's

/// The input as RapidJSON reads it: a letter at a time, with zero at the end.
class JsonText {
 public:
  using Ch = char;

  explicit JsonText(Input& input) : input_{input} { next_piece(); }

  [[nodiscard]] char Peek() const { return *at_; }
  char Take() {
    const char letter = *at_;
    if (++at_ == end_) next_piece();
    return letter;
  }
  [[nodiscard]] std::size_t Tell() const { return 0; }
  // Needed to compile, but only a parser that writes into its text calls them.
  char* PutBegin() { return nullptr; }
  void Put(char /*letter*/) {}
  std::size_t PutEnd(char* /*begin*/) { return 0; }

  void note_progress() { bytes_without_progress_ = 0; }

  [[noreturn]] void refuse(std::string_view cause) const {
    input_.refuse_line(lines_ + (piece_.empty() ? 0 : std::count(piece_.data(), at_, '\n')), cause);
  }

  /// Whether the text stops here, but for padding. Nothing can be taken afterwards.
  bool stops_here() {
    if (piece_.empty()) return true;
    const std::string_view taken{piece_.data(), at_};
    lines_ += std::count(taken.begin(), taken.end(), '\n');
    input_.skip(taken.size());
    piece_ = {};
    return input_.only_padding_remains();
  }

 private:
  [[gnu::noinline]] void next_piece() {
    lines_ += std::count(piece_.begin(), piece_.end(), '\n');
    bytes_without_progress_ += piece_.size();
    input_.skip(piece_.size());
    piece_ = input_.peek(1);
    at_ = piece_.empty() ? "" : piece_.data();
    end_ = at_ + std::max<std::size_t>(piece_.size(), 1);
    if (bytes_without_progress_ > limits::value_bytes) {
      refuse("one JSON value, or the space before it, is longer than 16 MiB; is this a trace?");
    }
  }

  Input& input_;
  std::string_view piece_;
  const char* at_ = nullptr;
  const char* end_ = nullptr;
  std::size_t lines_ = 1;
  std::size_t bytes_without_progress_ = 0;
};

class RecordCollector : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, RecordCollector> {
 public:
  RecordCollector(JsonText& text, JsonShape shape, std::span<const JsonField> fields,
                  const std::function<void(const JsonRecord&)>& take)
      : text_{text}, shape_{shape}, fields_{fields}, take_{take} {
    record_.values.resize(fields.size());
  }

  bool Default() {
    text_.note_progress();
    field_ = unwanted;
    return true;
  }

  bool String(const char* letters, rapidjson::SizeType length, bool /*copy*/) {
    if (field_ != unwanted) {
      record_.values[field_].assign(letters, length);
      record_.present |= 1U << field_;
    }
    return Default();
  }

  bool Key(const char* letters, rapidjson::SizeType length, bool /*copy*/) {
    const std::string_view key{letters, length};
    if (record_depth_ == 0) {
      if (depth_ == 1) record_.array = key;
    } else if (depth_ <= record_depth_ + 1) {
      const bool nested = depth_ > record_depth_;
      for (std::size_t i = 0; i < fields_.size() && field_ == unwanted; ++i) {
        const JsonField& field = fields_[i];
        if (field.key.size() == length && field.key[0] == key[0] && field.nested == nested &&
            field.key == key)
          field_ = i;
      }
    }
    return true;
  }

  bool StartObject() {
    const bool is_record =
        record_depth_ == 0 && (shape_ == JsonShape::lines || (depth_ > 0 && depth_ == array_depth_));
    descend();
    if (is_record) {
      record_depth_ = depth_;
      record_.present = 0;
    }
    return Default();
  }

  bool EndObject(rapidjson::SizeType /*members*/) {
    if (depth_-- == record_depth_) {
      record_depth_ = 0;
      take_(record_);
    }
    return Default();
  }

  bool StartArray() {
    descend();
    if (array_depth_ == 0 && depth_ <= 2) array_depth_ = depth_;
    return Default();
  }

  bool EndArray(rapidjson::SizeType /*items*/) {
    if (depth_-- == array_depth_) array_depth_ = 0;
    return Default();
  }

 private:
  static constexpr std::size_t unwanted = SIZE_MAX;

  void descend() {
    if (++depth_ > limits::nesting)
      text_.refuse(text_of("the JSON is nested more than {} deep", limits::nesting));
  }

  JsonText& text_;
  JsonShape shape_;
  std::span<const JsonField> fields_;
  const std::function<void(const JsonRecord&)>& take_;
  JsonRecord record_;
  std::size_t field_ = unwanted;
  std::size_t depth_ = 0;
  std::size_t array_depth_ = 0;   ///< Of the array whose objects are records; 0 outside one.
  std::size_t record_depth_ = 0;  ///< 0 outside a record.
};

// NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

}  // namespace

bool read_json_records(Input& input, JsonShape shape, std::span<const JsonField> fields,
                       const std::function<void(const JsonRecord&)>& take) {
  // Numbers stay text, since a double cannot hold an address or a time. Python writes NaN.
  constexpr unsigned flags = rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseNanAndInfFlag |
                             rapidjson::kParseStopWhenDoneFlag | rapidjson::kParseTrailingCommasFlag;
  JsonText text{input};
  RecordCollector collector{text, shape, fields, take};
  rapidjson::Reader reader;
  rapidjson::ParseResult result;
  try {
    do {
      result = reader.Parse<flags>(text, collector);
      if (!result.IsError()) rapidjson::SkipWhitespace(text);
    } while (!result.IsError() && shape == JsonShape::lines && text.Peek() != '\0');
  } catch (const BadRecord& error) {
    text.refuse(error.cause);
  }
  if (text.stops_here()) return !result.IsError() && !input.cut_short();
  if (!result.IsError())
    text.refuse("more follows the end of the JSON; give each trace as a file of its own");
  text.refuse(text_of("the JSON is malformed: {}", rapidjson::GetParseError_En(result.Code())));
}

}  // namespace forebay::cli
