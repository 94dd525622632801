// The newer exception_ptr calls this private function of libstdc++. Its own object file would bring a second
// copy of the terminate handler with it, so scripts/wheel puts this one in its place.
#include <cstdlib>
#include <exception>

namespace __cxxabiv1 {

[[noreturn]] void __terminate(std::terminate_handler handler) noexcept {
  handler();
  std::abort();
}

}  // namespace __cxxabiv1
