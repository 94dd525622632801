#pragma once

#include <array>
#include <cstdint>

#include "base/descriptor.hpp"
#include "base/span.hpp"
#include "share/ticket.hpp"

// The IPC protocol between an importer and an exporter: one answer for each request, over a Unix socket in
// the abstract namespace, which leaves no file behind. The kernel tells each side when the other dies. No
// call blocks.
namespace forebay::detail {

struct Message {
  enum class Kind : std::uint32_t { open, describe, close };

  Kind kind{};
  /// In an answer, an `ErrorCode` that `reason` explains, or 0.
  std::int32_t error{};
  /// An answer repeats it, so that a late one is told apart.
  std::uint64_t serial{};
  /// The importer's number for one import.
  std::uint64_t import{};
  Secret secret{};
  /// In a request, the block to open or the first page to describe. In an answer, the block's physical
  /// handles or the pages described.
  Span span;
  std::uint64_t offset{};
  std::array<char, 512> reason{};
};

enum class Delivery : std::uint8_t { done, not_yet, closed };

/// Throws `Error`.
[[nodiscard]] Descriptor listen_as(const ExporterId& id);
/// These two give none, and leave `errno`, if they fail.
[[nodiscard]] Descriptor connect_to(const ExporterId& id);
[[nodiscard]] Descriptor accept_from(const Descriptor& listener);
[[nodiscard]] bool peer_is_this_user(const Descriptor& socket) noexcept;

[[nodiscard]] Delivery send_message(const Descriptor& socket, const Message& message,
                                    const Descriptor& attached = {}) noexcept;
/// `attached` is none if the process may open no more.
[[nodiscard]] Delivery receive_message(const Descriptor& socket, Message& message, Descriptor& attached);

}  // namespace forebay::detail
