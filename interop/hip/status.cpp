#include "status.hpp"

#include <forebay/error.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <new>
#include <set>
#include <span>
#include <string_view>
#include <utility>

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
#if FOREBAY_HIP_SINCE(7, 0)
    FOREBAY_NAME(hipErrorInvalidChannelDescriptor), FOREBAY_NAME(hipErrorInvalidTexture),
#endif
};
// clang-format on
#undef FOREBAY_NAME

/// HIP's words for the statuses that this library gives.
constexpr std::array descriptions{
    Name{hipSuccess, "no error"},
    Name{hipErrorInvalidValue, "invalid argument"},
    Name{hipErrorOutOfMemory, "out of memory"},
    Name{hipErrorInvalidPitchValue, "invalid pitch argument"},
    Name{hipErrorInvalidMemcpyDirection, "invalid copy direction for memcpy"},
    Name{hipErrorMissingConfiguration, "__global__ function call is not configured"},
    Name{hipErrorNoDevice, "no ROCm-capable device is detected"},
    Name{hipErrorInvalidDevice, "invalid device ordinal"},
    Name{hipErrorInvalidContext, "invalid device context"},
    Name{hipErrorOperatingSystem, "OS call failed or operation not supported on this OS"},
    Name{hipErrorInvalidHandle, "invalid resource handle"},
    Name{hipErrorIllegalState, "the operation cannot be performed in the present state"},
    Name{hipErrorNotFound, "named symbol not found"},
    Name{hipErrorNotReady, "device not ready"},
    Name{hipErrorPeerAccessAlreadyEnabled, "peer access is already enabled"},
    Name{hipErrorPeerAccessNotEnabled, "peer access has not been enabled"},
    Name{hipErrorContextIsDestroyed, "context is destroyed"},
    Name{hipErrorHostMemoryAlreadyRegistered, "part or all of the requested memory range is already mapped"},
    Name{hipErrorHostMemoryNotRegistered, "pointer does not correspond to a registered memory region"},
    Name{hipErrorLaunchFailure, "unspecified launch failure"},
    Name{hipErrorNotSupported, "operation not supported"},
    Name{hipErrorUnknown, "unknown error"},
};

/// Null if the table lacks it.
const char* text_of(std::span<const Name> table, hipError_t status) noexcept {
  const auto found = std::ranges::find(table, status, &Name::status);
  return found != table.end() ? found->text : nullptr;
}

hipError_t give_text(hipError_t status, const char* text, const char** result) noexcept {
  if (result == nullptr) return hipErrorInvalidValue;
  *result = text;
  return text_of(names, status) != nullptr ? hipSuccess : hipErrorInvalidValue;
}

thread_local hipError_t last_status = hipSuccess;
thread_local hipError_t last_failure = hipSuccess;

/// Before HIP 7, each call overwrites the last error, even with a success.
hipError_t& last_error() noexcept {
  return FOREBAY_HIP_SINCE(7, 0) ? last_failure : last_status;
}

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
  return last_failure = last_status = status;
}

}  // namespace

void fail(hipError_t status, const char* reason) {
  throw Failure{status, reason};
}

hipError_t report_success() noexcept {
  return last_status = hipSuccess;
}

hipError_t report_exception(const char* function) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    // Not being ready is a result, and not an error.
    if (failure.status() == hipErrorNotReady) return last_status = hipErrorNotReady;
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

extern "C" {

hipError_t hipGetLastError() {
  return std::exchange(last_error(), hipSuccess);
}

hipError_t hipPeekAtLastError() {
  return last_error();
}

hipError_t hipExtGetLastError() {
  return std::exchange(last_status, hipSuccess);
}

const char* hipGetErrorName(hipError_t status) {
  const char* const name = text_of(names, status);
  return name != nullptr ? name : "hipErrorUnknown";
}

const char* hipGetErrorString(hipError_t status) {
  if (!FOREBAY_HIP_SINCE(5, 3)) return hipGetErrorName(status);
  const char* const words =
      text_of(descriptions, text_of(names, status) != nullptr ? status : hipErrorUnknown);
  return words != nullptr ? words : hipGetErrorName(status);
}

hipError_t hipDrvGetErrorName(hipError_t status, const char** name) {
  return give_text(status, hipGetErrorName(status), name);
}

hipError_t hipDrvGetErrorString(hipError_t status, const char** words) {
  return give_text(status, hipGetErrorString(status), words);
}

}  // extern "C"
