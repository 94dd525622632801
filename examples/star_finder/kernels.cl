// The kernels work on a window: a band of the frame's rows, and a halo above and below it. `own` is the
// band's first pixel in the window, and `count` is how many work-items have work. The build defines the
// constants.

FOREBAY_TEXTURE_TYPE(uint)

typedef struct {
  int y;
  int x;
  int stamp[(2 * STAMP_RADIUS + 1) * (2 * STAMP_RADIUS + 1)];
} Star;

// The pixel that is `step` from the one at `at`, or the nearest in a window of `rows`.
int neighbour(int at, int2 step, int rows) {
  return clamp(at / WIDTH + step.y, 0, rows - 1) * WIDTH + clamp(at % WIDTH + step.x, 0, WIDTH - 1);
}

kernel void linearise(int count, FOREBAY_ARRAY(const ushort, raw), FOREBAY_TEXTURE(uint, curve),
                      FOREBAY_ARRAY(ushort, light)) {
  const int at = get_global_id(0);
  if (at >= count) return;
  FOREBAY_DATA(ushort, light)[at] = FOREBAY_FETCH(uint, curve, FOREBAY_DATA(const ushort, raw)[at]);
}

kernel void blur(int count, FOREBAY_ARRAY(const ushort, in), int2 direction, FOREBAY_ARRAY(ushort, out)) {
  const int at = get_global_id(0);
  if (at >= count) return;
  const int weights[] = {1, 4, 6, 4, 1};
  int sum = 0;
  for (int tap = 0; tap < 5; ++tap) {
    sum += weights[tap] * FOREBAY_DATA(const ushort, in)[neighbour(at, (tap - 2) * direction, count / WIDTH)];
  }
  FOREBAY_DATA(ushort, out)[at] = sum / 16;
}

kernel void count_levels(int count, FOREBAY_ARRAY(const ushort, smooth), int own,
                         FOREBAY_ARRAY(int, histogram)) {
  const int sample = get_global_id(0);
  if (sample >= count) return;
  atomic_inc(FOREBAY_DATA(int, histogram) + FOREBAY_DATA(const ushort, smooth)[own + sample * SAMPLE_STEP]);
}

// Of equal neighbours, the first wins.
bool is_peak(global const ushort* pixels, int at, int rows) {
  for (int dy = -1; dy <= 1; ++dy) {
    for (int dx = -1; dx <= 1; ++dx) {
      const int other = neighbour(at, (int2)(dx, dy), rows);
      if (pixels[other] > pixels[at] || (pixels[other] == pixels[at] && other < at)) return false;
    }
  }
  return true;
}

kernel void subtract_sky(int count, FOREBAY_ARRAY(const ushort, smooth), int own, int rows, int sky,
                         FOREBAY_ARRAY(ushort, clean), write_only pipe int peaks) {
  if (get_global_id(0) >= count) return;
  global const ushort* pixels = FOREBAY_DATA(const ushort, smooth);
  int at = own + get_global_id(0);
  FOREBAY_DATA(ushort, clean)[at - own] = max(pixels[at] - sky, 0);
  if (pixels[at] - sky >= THRESHOLD && is_peak(pixels, at, rows)) write_pipe(peaks, &at);
}

// `top` is the window's first row in the frame.
kernel void cut_stamps(int count, read_only pipe int peaks, FOREBAY_ARRAY(const ushort, smooth), int top,
                       int rows, int sky, FOREBAY_ARRAY(Star, stars)) {
  int at;
  if (get_global_id(0) >= count || read_pipe(peaks, &at) != 0) return;
  global Star* star = FOREBAY_DATA(Star, stars) + get_global_id(0);
  star->y = top + at / WIDTH;
  star->x = at % WIDTH;
  int next = 0;
  for (int dy = -STAMP_RADIUS; dy <= STAMP_RADIUS; ++dy) {
    for (int dx = -STAMP_RADIUS; dx <= STAMP_RADIUS; ++dx) {
      star->stamp[next++] = FOREBAY_DATA(const ushort, smooth)[neighbour(at, (int2)(dx, dy), rows)] - sky;
    }
  }
}
