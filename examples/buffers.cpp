// Memory held by name: counted buffers, found from a pointer, read through a texture and totalled by label.
#include <forebay/forebay.hpp>

#include <cstdlib>
#include <iostream>
#include <numeric>

namespace {

/// Code that is handed a bare pointer can still say whose it is, and keep it alive.
void describe(const float* pointer) {
  const forebay::Buffer owner = forebay::Buffer::find(pointer);
  std::cout << "element " << pointer - owner.data<float>() << " of \"" << owner.label() << "\", which has "
            << owner.use_count() << " handles\n";
}

}  // namespace

int main() {
  const forebay::Device device{"sim:0"};
  const forebay::Stream stream{device};
  const forebay::Pool pool{device};

  forebay::Buffer halo = pool.buffer(1024 * sizeof(float), "halo", stream);
  describe(halo.data<float>() + 17);

  // Memory from elsewhere becomes a buffer too. Its deleter runs once the stream has finished with it.
  const forebay::Buffer sum = forebay::Buffer::adopt(
      new float{}, sizeof(float), "sum", stream, [](void* data) { delete static_cast<float*>(data); },
      forebay::MemoryKind::pinned);

  // Views count nothing, so kernels take them by value.
  const forebay::View<float> cells = halo.view<float>();
  stream.launch([cells] { std::iota(cells.begin(), cells.end(), 0.0F); }, {}, {halo.range()});
  const forebay::Texture<float> inner{halo.data<float>() + 4};
  stream.launch([inner, out = sum.view<float>()] { out[0] = inner[0] + inner[1]; }, {inner.range()},
                {sum.range()});

  for (const forebay::LabelTotal& each : forebay::live_labels()) {
    std::cout << each.label << ": " << forebay::format_size(each.bytes) << '\n';
  }

  halo.reset();  // The kernels may still be running: the free is ordered after them.
  stream.synchronize();
  std::cout << "4 + 5 = " << *sum.data<float>() << '\n';
  return *sum.data<float>() == 9 && pool.stats().in_use_bytes == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
