#include "status.hpp"

#include <forebay/error.hpp>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <new>
#include <set>
#include <string_view>
#include <utility>

#include "immortal.hpp"

namespace forebay::hip {
namespace {

class Failure : public std::exception {
 public:
  Failure(hipError_t status, const char* reason) noexcept : status_{status}, reason_{reason} {}

  [[nodiscard]] hipError_t status() const noexcept { return status_; }
  [[nodiscard]] const char* what() const noexcept override { return reason_; }

 private:
  hipError_t status_;
  const char* reason_;
};

struct Refusals {
  std::mutex mutex;
  std::set<std::string_view> explained;
};

struct Name {
  hipError_t status;
  const char* text;
};

#define FOREBAY_NAME(status) \
  Name {                     \
    status, #status          \
  }
// clang-format off
constexpr std::array names{
    FOREBAY_NAME(hipSuccess), FOREBAY_NAME(hipErrorInvalidValue), FOREBAY_NAME(hipErrorOutOfMemory),
    FOREBAY_NAME(hipErrorNotInitialized), FOREBAY_NAME(hipErrorDeinitialized),
    FOREBAY_NAME(hipErrorProfilerDisabled), FOREBAY_NAME(hipErrorProfilerNotInitialized),
    FOREBAY_NAME(hipErrorProfilerAlreadyStarted), FOREBAY_NAME(hipErrorProfilerAlreadyStopped),
    FOREBAY_NAME(hipErrorInvalidConfiguration), FOREBAY_NAME(hipErrorInvalidPitchValue),
    FOREBAY_NAME(hipErrorInvalidSymbol), FOREBAY_NAME(hipErrorInvalidDevicePointer),
    FOREBAY_NAME(hipErrorInvalidMemcpyDirection), FOREBAY_NAME(hipErrorInsufficientDriver),
    FOREBAY_NAME(hipErrorMissingConfiguration), FOREBAY_NAME(hipErrorPriorLaunchFailure),
    FOREBAY_NAME(hipErrorInvalidDeviceFunction), FOREBAY_NAME(hipErrorNoDevice),
    FOREBAY_NAME(hipErrorInvalidDevice), FOREBAY_NAME(hipErrorInvalidImage),
    FOREBAY_NAME(hipErrorInvalidContext), FOREBAY_NAME(hipErrorContextAlreadyCurrent),
    FOREBAY_NAME(hipErrorMapFailed), FOREBAY_NAME(hipErrorUnmapFailed), FOREBAY_NAME(hipErrorArrayIsMapped),
    FOREBAY_NAME(hipErrorAlreadyMapped), FOREBAY_NAME(hipErrorNoBinaryForGpu),
    FOREBAY_NAME(hipErrorAlreadyAcquired), FOREBAY_NAME(hipErrorNotMapped),
    FOREBAY_NAME(hipErrorNotMappedAsArray), FOREBAY_NAME(hipErrorNotMappedAsPointer),
    FOREBAY_NAME(hipErrorECCNotCorrectable), FOREBAY_NAME(hipErrorUnsupportedLimit),
    FOREBAY_NAME(hipErrorContextAlreadyInUse), FOREBAY_NAME(hipErrorPeerAccessUnsupported),
    FOREBAY_NAME(hipErrorInvalidKernelFile), FOREBAY_NAME(hipErrorInvalidGraphicsContext),
    FOREBAY_NAME(hipErrorInvalidSource), FOREBAY_NAME(hipErrorFileNotFound),
    FOREBAY_NAME(hipErrorSharedObjectSymbolNotFound), FOREBAY_NAME(hipErrorSharedObjectInitFailed),
    FOREBAY_NAME(hipErrorOperatingSystem), FOREBAY_NAME(hipErrorInvalidHandle),
    FOREBAY_NAME(hipErrorIllegalState), FOREBAY_NAME(hipErrorNotFound), FOREBAY_NAME(hipErrorNotReady),
    FOREBAY_NAME(hipErrorIllegalAddress), FOREBAY_NAME(hipErrorLaunchOutOfResources),
    FOREBAY_NAME(hipErrorLaunchTimeOut), FOREBAY_NAME(hipErrorPeerAccessAlreadyEnabled),
    FOREBAY_NAME(hipErrorPeerAccessNotEnabled), FOREBAY_NAME(hipErrorSetOnActiveProcess),
    FOREBAY_NAME(hipErrorContextIsDestroyed), FOREBAY_NAME(hipErrorAssert),
    FOREBAY_NAME(hipErrorHostMemoryAlreadyRegistered), FOREBAY_NAME(hipErrorHostMemoryNotRegistered),
    FOREBAY_NAME(hipErrorLaunchFailure), FOREBAY_NAME(hipErrorCooperativeLaunchTooLarge),
    FOREBAY_NAME(hipErrorNotSupported), FOREBAY_NAME(hipErrorStreamCaptureUnsupported),
    FOREBAY_NAME(hipErrorStreamCaptureInvalidated), FOREBAY_NAME(hipErrorStreamCaptureMerge),
    FOREBAY_NAME(hipErrorStreamCaptureUnmatched), FOREBAY_NAME(hipErrorStreamCaptureUnjoined),
    FOREBAY_NAME(hipErrorStreamCaptureIsolation), FOREBAY_NAME(hipErrorStreamCaptureImplicit),
    FOREBAY_NAME(hipErrorCapturedEvent), FOREBAY_NAME(hipErrorStreamCaptureWrongThread),
    FOREBAY_NAME(hipErrorGraphExecUpdateFailure), FOREBAY_NAME(hipErrorUnknown),
    FOREBAY_NAME(hipErrorRuntimeMemory), FOREBAY_NAME(hipErrorRuntimeOther),
};
// clang-format on
#undef FOREBAY_NAME

thread_local hipError_t last_error = hipSuccess;

hipError_t status_of(ErrorCode code) noexcept {
  switch (code) {
    case ErrorCode::out_of_memory:
      return hipErrorOutOfMemory;
    case ErrorCode::invalid_argument:
      return hipErrorInvalidValue;
    case ErrorCode::invalid_state:
      return hipErrorIllegalState;
    case ErrorCode::unsupported:
      return hipErrorNotSupported;
    case ErrorCode::unavailable:
      return hipErrorNoDevice;
    case ErrorCode::callback:
      return hipErrorLaunchFailure;
    default:
      return hipErrorUnknown;
  }
}

hipError_t report(const char* function, hipError_t status, const char* reason) noexcept {
  const char* level = std::getenv("AMD_LOG_LEVEL");  // NOLINT(concurrency-mt-unsafe)
  if (level != nullptr && std::strtol(level, nullptr, 10) > 0) {
    std::fprintf(stderr, "forebay: %s: %s: %s\n", function, hipGetErrorName(status), reason);
  }
  return last_error = status;
}

}  // namespace

void fail(hipError_t status, const char* reason) {
  throw Failure{status, reason};
}

hipError_t report_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    // It is an answer, and so never the last error.
    if (failure.status() == hipErrorNotReady) return hipErrorNotReady;
    return report(function, failure.status(), failure.what());
  } catch (const Error& error) {
    return report(function, status_of(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return report(function, hipErrorOutOfMemory, "the host is out of memory");
  } catch (const std::exception& error) {
    return report(function, hipErrorUnknown, error.what());
  }
}

hipError_t refuse(const char* subject, const char* reason) noexcept {
  return guarded(
      [&] {
        auto& refusals = immortal<Refusals>();
        const std::scoped_lock lock{refusals.mutex};
        if (refusals.explained.insert(subject).second) {
          std::fprintf(stderr, "forebay: %s returns hipErrorNotSupported: %s\n", subject, reason);
        }
        fail(hipErrorNotSupported, reason);
      },
      subject);
}

}  // namespace forebay::hip

using namespace forebay::hip;

hipError_t hipGetLastError() {
  return std::exchange(last_error, hipSuccess);
}

hipError_t hipPeekAtLastError() {
  return last_error;
}

const char* hipGetErrorName(hipError_t status) {
  for (const Name& name : names) {
    if (name.status == status) return name.text;
  }
  return "hipErrorUnknown";
}

const char* hipGetErrorString(hipError_t status) {
  return hipGetErrorName(status);
}
