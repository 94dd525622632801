// A range's attributes as CUDA and HIP give them: in words of 32 bits.
#include <forebay/managed.hpp>

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"
#include "managed/attribute_map.hpp"

namespace forebay::managed {
namespace {

using detail::paging::id_of;

std::vector<std::int32_t> answer_to(Attribute attribute, const Attributes& common) {
  const auto id_or_none = [](const std::optional<Device>& device) { return device ? id_of(*device) : no_id; };
  switch (attribute) {
    case Attribute::read_mostly:
      return {common.read_mostly ? 1 : 0};
    case Attribute::preferred_location:
      return {id_or_none(common.preferred_location)};
    case Attribute::last_prefetch:
      return {id_or_none(common.last_prefetch)};
    case Attribute::coherency:
      return {static_cast<std::int32_t>(common.coherency)};
    case Attribute::accessed_by:
      std::vector<std::int32_t> ids(common.accessed_by.size());
      std::transform(common.accessed_by.begin(), common.accessed_by.end(), ids.begin(), id_of);
      return ids;
  }
  detail::fail(ErrorCode::invalid_argument, "unknown attribute {}; the known ones are 1 to 4 and 100",
               static_cast<int>(attribute));
}

void check_result(const Query& query) {
  const int number = static_cast<int>(query.attribute);
  if (query.result == nullptr)
    detail::fail(ErrorCode::invalid_argument, "cannot query attribute {}: the result is null", number);
  const bool is_list = query.attribute == Attribute::accessed_by;
  const std::size_t bytes = query.result_bytes;
  if (bytes == sizeof(std::int32_t) || (is_list && bytes != 0 && bytes % sizeof(std::int32_t) == 0)) return;
  detail::fail(ErrorCode::invalid_argument, "cannot query attribute {} into {} bytes: it needs {}", number,
               bytes, is_list ? "a multiple of 4, and not 0" : "exactly 4");
}

}  // namespace

void query(const void* pointer, std::size_t bytes, std::span<const Query> queries) {
  const Attributes common = attributes(pointer, bytes);
  if (queries.empty())
    detail::fail(ErrorCode::invalid_argument, "cannot query {}: no attribute was named", pointer);
  std::vector<std::vector<std::int32_t>> answers;
  for (const Query& each : queries) {
    answers.push_back(answer_to(each.attribute, common));
    check_result(each);
  }
  for (std::size_t index = 0; index < queries.size(); ++index) {
    auto* result = static_cast<std::byte*>(queries[index].result);
    for (std::size_t slot = 0; slot < queries[index].result_bytes / sizeof(std::int32_t); ++slot) {
      const std::int32_t id = slot < answers[index].size() ? answers[index][slot] : no_id;
      std::memcpy(result + slot * sizeof id, &id, sizeof id);
    }
  }
}

}  // namespace forebay::managed
