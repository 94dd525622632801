// A buffer's attributes: a list that only grows while the buffer lives, so that it needs no lock.
#include "buffer/attributes.hpp"

namespace forebay {
namespace detail {

struct Attribute {
  const std::type_info& type;
  std::shared_ptr<void> value;
  Attribute* older;
};

namespace {

void* value_in(const Attribute* list, const std::type_info& type) noexcept {
  while (list != nullptr && list->type != type) list = list->older;
  return list != nullptr ? list->value.get() : nullptr;
}

}  // namespace

void destroy_attributes(BufferRecord& record) noexcept {
  for (Attribute* each = record.attributes.exchange(nullptr); each != nullptr;) {
    delete std::exchange(each, each->older);
  }
}

}  // namespace detail

void* Buffer::attached(const std::type_info& type) const noexcept {
  return state_ != nullptr ? detail::value_in(detail::record_of(state_).attributes.load(), type) : nullptr;
}

void* Buffer::attach(const std::type_info& type, std::shared_ptr<void> value) const {
  std::atomic<detail::Attribute*>& newest = detail::valid_record(*this, "give an attribute to").attributes;
  std::unique_ptr<detail::Attribute> added{new detail::Attribute{type, std::move(value), nullptr}};
  added->older = newest.load();
  for (;;) {
    if (void* const earlier = detail::value_in(added->older, type)) return earlier;
    if (newest.compare_exchange_weak(added->older, added.get())) return added.release()->value.get();
  }
}

}  // namespace forebay
