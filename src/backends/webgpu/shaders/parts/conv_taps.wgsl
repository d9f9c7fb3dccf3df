// Which taps of a transposed convolution reach an output. Sizes are (depth, height, width).
//
// Tap t carries input i to output o if i * STRIDE + t * DILATION = o + PAD. The solutions t are
// TAP_STEP apart, and the first comes from INVERSE, the inverse of INPUT_STEP modulo TAP_STEP.
//
// An ordinary convolution comes here with a STRIDE of 1 and its taps reversed. Its own stride is
// INPUT_STRIDE, and its own padding CROP.

// DIVISOR is the greatest common divisor of the stride and the dilation.
const TAP_STEP = STRIDE / DIVISOR;
const INPUT_STEP = DILATION / DIVISOR;

// The k-th of `count` taps is first + k * TAP_STEP, and reads input - k * INPUT_STEP. An input
// before the start wraps around, so one comparison with IN finds both ends.
struct Taps {
  count: vec3u,
  first: vec3u,
  input: vec3u,
}

fn taps_of(output: vec3u) -> Taps {
  let reach = output * INPUT_STRIDE + PAD;
  let first = reach % STRIDE / DIVISOR * INVERSE % TAP_STEP;
  let count = (TAPS + TAP_STEP - 1 - first) / TAP_STEP;
  return Taps(select(vec3u(), count, reach % DIVISOR == vec3u()), first,
              reach / STRIDE - first * DILATION / STRIDE - CROP);
}

fn volume(size: vec3u) -> u32 { return size.x * size.y * size.z; }
fn flatten(at: vec3u, size: vec3u) -> u32 { return (at.x * size.y + at.y) * size.z + at.z; }
fn unflatten(i: u32, size: vec3u) -> vec3u {
  return vec3u(i / (size.y * size.z) % size.x, i / size.z % size.y, i % size.z);
}

// Where a plane of x starts, and where a tap's weights are. Channels count within their group.
fn input_plane(image: u32, group: u32, c: u32) -> u32 {
  return ((image * GROUPS + group) * IN_CHANNELS + c) * volume(IN);
}

fn weights_at(group: u32, c: u32, m: vec4u, tap: vec4u) -> vec4u {
  if TRANSPOSED != 0 { return ((group * IN_CHANNELS + c) * OUT_CHANNELS + m) * volume(TAPS) + tap; }
  return ((group * OUT_CHANNELS + m) * IN_CHANNELS + c + 1) * volume(TAPS) - 1 - tap;
}
