#pragma once

#include <forebay/group.hpp>

#include <optional>
#include <string_view>

// Groups as Python sees them. A name stands for one group in each pool, which is created when a thread first
// allocates there under that name and lasts as long as the pool. All functions are thread-safe. This header
// is not installed.
namespace forebay::detail {

struct GroupName;

/// It is never destroyed. Throws `Error` for a bad name or options that contradict each other.
[[nodiscard]] FOREBAY_API GroupName& make_group_name(std::string_view name, const GroupOptions& options);
/// Null is none.
FOREBAY_API void set_thread_group(GroupName* name) noexcept;
/// Where the thread's blocks of this pool go; empty for no group, and for pinned memory.
[[nodiscard]] FOREBAY_API std::optional<Group> thread_group_in(const Pool& pool);

// Each acts on one pool after another, so after a failure some have changed; calling it again does the rest.
FOREBAY_API void sleep_groups(GroupName& name, Contents contents);
FOREBAY_API void wake_groups(GroupName& name);

}  // namespace forebay::detail
