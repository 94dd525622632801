// What the manual's C++ and CUDA samples take for granted. A sample may declare any of these names again.
// Those of docs/NAME.md are compiled in `manual::NAME_page`, where a name can have another type.
#include <forebay/forebay.hpp>

#include <algorithm>
#include <cstddef>
#include <vector>

namespace manual {

extern forebay::Device device;
extern forebay::Stream stream;
extern forebay::Pool pool;
extern std::size_t bytes, count;
extern int m, n;

}  // namespace manual
