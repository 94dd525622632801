#pragma once

#include <forebay/share.hpp>

#include <array>
#include <cstdint>

#include "backend/backend.hpp"
#include "pool/exports.hpp"

namespace forebay::detail {

/// Random, and so never that of an earlier or a later process.
using ExporterId = std::array<std::uint8_t, 16>;

/// The contents of a ticket, which is Forebay's IPC handle. Both processes are on one machine, so it has the
/// native layout.
struct TicketFields {
  ExporterId exporter{};
  Secret secret{};
  std::uint64_t address{};
  std::uint64_t bytes{};
  DeviceIdentity identity{};
  std::array<char, 16> device{};  ///< Its name in the exporter.
  std::uint64_t process{};        ///< Only for messages: it may be of another namespace.
};

[[nodiscard]] Ticket write_ticket(const TicketFields& fields) noexcept;
/// Throws `Error` for bytes that `write_ticket` did not give.
[[nodiscard]] TicketFields read_ticket(const Ticket& ticket);
/// From the system's source for secrets. Throws `Error`.
[[nodiscard]] Secret random_bytes();

}  // namespace forebay::detail
