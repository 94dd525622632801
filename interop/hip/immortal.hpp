#pragma once

namespace forebay::hip {

/// The one `T`. It is never destroyed, since programs call HIP from their own static destructors.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

}  // namespace forebay::hip
