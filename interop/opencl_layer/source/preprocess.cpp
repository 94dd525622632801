#include "source/preprocess.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "wire.hpp"

namespace forebay::pipes {
namespace {

[[noreturn]] void throw_errno(int number = errno) {
  throw std::system_error{number, std::generic_category()};
}

/// Unlike a pipe, it cannot fill up or raise SIGPIPE in the application.
class MemoryFile {
 public:
  MemoryFile() {
    const int first = memfd_create("forebay-preprocess", MFD_CLOEXEC);
    if (first < 0) throw_errno();
    // Clear of the standard streams, which the application may have closed.
    descriptor_ = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int error = errno;
    close(first);
    if (descriptor_ < 0) throw_errno(error);
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }

  void write(const std::string& bytes) const { transfer(pwrite, bytes.data(), bytes.size()); }

  [[nodiscard]] std::string read() const {
    struct stat status{};
    if (fstat(descriptor_, &status) != 0) throw_errno();
    std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
    transfer(pread, bytes.data(), bytes.size());
    return bytes;
  }

 private:
  void transfer(auto call, auto* bytes, std::size_t size) const {
    for (std::size_t done = 0; done < size;) {
      const ssize_t count = call(descriptor_, bytes + done, size - done, static_cast<off_t>(done));
      if (count > 0) {
        done += static_cast<std::size_t>(count);
      } else if (count == 0 || errno != EINTR) {
        throw_errno(count == 0 ? EIO : errno);
      }
    }
  }

  int descriptor_ = -1;
};

/// Gives the exit status, or -1 if there is none: an application may reap every child itself.
int run_child(std::string program, const MemoryFile& input, const MemoryFile& output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  // Its limits are signals, which the calling thread may have blocked.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

  // No environment, since what the application preloads may not fit in the limits.
  const std::array<char*, 2> words{program.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, &attributes, words.data(), &words[1]);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_errno(error);

  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return -1;
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

std::string why_no_reply(int status) {
  const std::string limit = ", which is the limit for programs that use pipes";
  if (status == static_cast<int>(Exhausted::stack)) {
    return "macros or expressions are nested too deeply for the preprocessor";
  }
  if (status == static_cast<int>(Exhausted::memory)) {
    return "preprocessing takes more than " + std::to_string(max_memory_bytes >> 20) + " MiB" + limit;
  }
  if (status == static_cast<int>(Exhausted::time)) {
    return "preprocessing takes more than " + std::to_string(max_cpu_seconds) + " seconds" + limit;
  }
  return "the preprocessor ended without a result";
}

Reply no_reply(const std::string& why) {
  Reply reply;
  reply.log = std::string{main_file_name} + ": error: " + why + "\n";
  reply.failed = reply.gave_up = true;
  return reply;
}

}  // namespace

Reply preprocess(const std::string& program, const Request& request) {
  int status = -1;
  try {
    const MemoryFile input;
    const MemoryFile output;
    std::string bytes;
    wire::put(bytes, request);
    input.write(bytes);
    status = run_child(program, input, output);
    bytes = output.read();
    std::string_view rest = bytes;
    Reply reply;
    wire::take(rest, reply);
    return reply;
  } catch (const wire::Malformed&) {
    return no_reply(why_no_reply(status));
  } catch (const std::system_error& error) {
    return no_reply("cannot run " + program + ", which belongs beside libforebay_pipes.so: " + error.what());
  }
}

}  // namespace forebay::pipes
