#include "backend/host/machine.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <optional>
#include <string_view>

#include "base/bytes.hpp"
#include "base/strings.hpp"

namespace forebay::detail {
namespace {

/// The rest of the first line that starts with `key`; empty if there is none.
std::string read_field(const std::string& path, std::string_view key) {
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return {};
}

std::optional<std::size_t> read_number(const std::string& path, std::string_view key = {}) {
  const std::string field = read_field(path, key);
  const std::string_view word = trimmed(field);
  std::size_t number = 0;
  if (std::from_chars(word.begin(), word.end(), number).ec != std::errc{}) return {};
  return number;
}

struct CgroupFiles {
  std::string_view controller;  ///< As it stands in /proc/self/cgroup.
  const char* mount;
  const char* limit;
  const char* usage;
  std::string_view inactive_cache;
  std::string_view active_cache;
};

constexpr CgroupFiles cgroup_versions[]{
    {":memory:", "/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes",
     "total_inactive_file ", "total_active_file "},
    {"::", "/sys/fs/cgroup", "/memory.max", "/memory.current", "inactive_file ", "active_file "},
};

void apply_limit(MemoryInfo& memory, const std::string& group, const CgroupFiles& files) {
  const auto limit = read_number(group + files.limit);
  if (!limit) return;
  const std::size_t usage = read_number(group + files.usage).value_or(0);
  const std::size_t cache = read_number(group + "/memory.stat", files.inactive_cache).value_or(0) +
                            read_number(group + "/memory.stat", files.active_cache).value_or(0);
  const std::size_t used = usage - std::min(usage, cache);
  memory.total_bytes = std::min(memory.total_bytes, *limit);
  memory.free_bytes = std::min(memory.free_bytes, *limit - std::min(*limit, used));
}

// In a container the mount's own root may be the group, so the walk goes all the way up.
void apply_limits(MemoryInfo& memory, const std::string& root, std::string group, const CgroupFiles& files) {
  const std::string mount = root + files.mount;
  while (group.starts_with('/')) {
    if (group != "/") apply_limit(memory, mount + group, files);
    group.erase(group.rfind('/'));
  }
  apply_limit(memory, mount, files);
}

std::size_t system_bytes(const std::string& root, std::string_view key, int sysconf_name) {
  if (const auto kibibytes = read_number(root + "/proc/meminfo", key)) return *kibibytes * kib;
  return static_cast<std::size_t>(sysconf(sysconf_name)) * static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
}

}  // namespace

MemoryInfo machine_memory(const std::string& root) {
  MemoryInfo memory{.total_bytes = system_bytes(root, "MemTotal:", _SC_PHYS_PAGES),
                    .free_bytes = system_bytes(root, "MemAvailable:", _SC_AVPHYS_PAGES)};
  std::ifstream groups{root + "/proc/self/cgroup"};
  for (std::string line; std::getline(groups, line);) {
    const std::string_view entry = std::string_view{line}.substr(std::min(line.find(':'), line.size()));
    for (const CgroupFiles& files : cgroup_versions) {
      if (entry.starts_with(files.controller)) {
        apply_limits(memory, root, std::string{entry.substr(files.controller.size())}, files);
      }
    }
  }
  return memory;
}

std::size_t largest_request(const std::string& root) {
  return system_bytes(root, "MemTotal:", _SC_PHYS_PAGES) +
         read_number(root + "/proc/meminfo", "SwapTotal:").value_or(0) * kib;
}

std::size_t mapping_limit(const std::string& root) {
  constexpr std::size_t kernel_default = 65530;
  return read_number(root + "/proc/sys/vm/max_map_count").value_or(kernel_default);
}

std::string processor_name(const std::string& root) {
  const std::string field = read_field(root + "/proc/cpuinfo", "model name");
  const std::string_view name = trimmed(std::string_view{field}.substr(field.find(':') + 1));
  return std::string{name.empty() ? "CPU" : name};
}

}  // namespace forebay::detail
