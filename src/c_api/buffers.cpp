#include <forebay/buffer.hpp>
#include <forebay/texture.hpp>

#include "base/fail.hpp"
#include "c_api/arguments.hpp"

using forebay::Buffer;
using namespace forebay::detail;

forebay_status forebay_buffer_create(forebay_pool* pool, size_t bytes, const char* label,
                                     forebay_stream* stream, forebay_buffer** out) {
  return produce(out, [&] {
    const forebay::Pool from = pool_of(pool);
    return hand_over(stream != nullptr ? from.buffer(bytes, text_or_empty(label), forebay::Stream{stream})
                                       : from.buffer(bytes, text_or_empty(label)));
  });
}

forebay_status forebay_buffer_adopt(void* data, size_t bytes, const char* label, forebay_stream* stream,
                                    const char* memory, void (*deleter)(void* data, void* arg), void* arg,
                                    forebay_buffer** out) {
  return produce(out, [&] {
    Buffer::Deleter call;
    if (deleter != nullptr) call = [deleter, arg](void* adopted) { deleter(adopted, arg); };
    return hand_over(Buffer::adopt(data, bytes, text_or_empty(label), stream_or_default(stream),
                                   std::move(call), kind_named(memory)));
  });
}

forebay_status forebay_buffer_find(const void* ptr, const char* device, const char* memory,
                                   forebay_buffer** out) {
  return produce(out, [&] {
    const Buffer found = Buffer::find(ptr, filter_of(device, memory));
    if (!found) {
      fail(forebay::ErrorCode::invalid_argument, "cannot find {}: no live buffer{} holds it", ptr,
           device != nullptr || memory != nullptr ? " of that device and kind of memory" : "");
    }
    return hand_over(found);
  });
}

forebay_buffer* forebay_buffer_retain(forebay_buffer* buffer) {
  retain(buffer);
  return buffer;
}

void forebay_buffer_release(forebay_buffer* buffer) {
  release(buffer);
}

void* forebay_buffer_data(forebay_buffer* buffer) {
  return buffer != nullptr ? buffer->data : nullptr;
}

size_t forebay_buffer_bytes(forebay_buffer* buffer) {
  return buffer != nullptr ? buffer->bytes : 0;
}

size_t forebay_buffer_use_count(forebay_buffer* buffer) {
  return buffer != nullptr ? buffer->count.load(std::memory_order_relaxed) : 0;
}

const char* forebay_buffer_label(forebay_buffer* buffer) {
  return Buffer{buffer}.label().data();
}

const char* forebay_buffer_device(forebay_buffer* buffer) {
  return buffer != nullptr ? Buffer{buffer}.device().name().c_str() : "";
}

forebay_status forebay_texture_view(const void* ptr, size_t element_bytes, forebay_buffer* buffer,
                                    forebay_texture* out) {
  return produce(out, [&] { return make_texture(ptr, element_bytes, Buffer{buffer}); });
}
