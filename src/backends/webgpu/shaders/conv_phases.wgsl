// Convolution by stride phase. In a transposed one, the outputs that are equal modulo the stride
// share their taps, so each phase is a small dense convolution, in which no inserted zero is
// multiplied. An ordinary one has a single phase.
//
// A workgroup takes one phase, 4 * FOURS output channels, and PIXELS outputs for each thread. It
// packs that phase's weights into workgroup memory, where all its threads read the same one at
// once. A thread keeps its channels by pixels in registers, so each input that it loads feeds
// every channel and each weight every pixel. Neighbouring threads read neighbouring inputs.

const PHASES = min(STRIDE, OUT);
// The outputs of one phase. The later phases may lack the last along an axis.
const CELLS = (OUT + STRIDE - 1) / STRIDE;
const STAGED_FOURS = STAGED_TAPS * STAGED_CHANNELS * FOURS;

// By tap, input channel and output channel. It has several taps only if it has all input channels.
var<workgroup> weights: array<vec4f, STAGED_FOURS>;

struct Tile {
  group: u32,
  channel: u32,
  phase: vec3u,
  taps: Taps,
}

// How many steps the phase's k-th tap is from its first, along each axis.
fn steps_to(tile: Tile, k: u32) -> vec3u { return unflatten(k, max(tile.taps.count, vec3u(1))); }

fn stage_weights(thread: Thread, tile: Tile, first_k: u32, first_c: u32) {
  let count = min(STAGED_TAPS, volume(tile.taps.count) - first_k) * STAGED_CHANNELS * FOURS;
  workgroupBarrier();
  for (var i = thread.local; i < count; i += WORKGROUP_SIZE) {
    let k = first_k + i / (STAGED_CHANNELS * FOURS);
    let c = first_c + i / FOURS % STAGED_CHANNELS;
    let m = tile.channel + i % FOURS * 4 + LANES;
    let tap = flatten(tile.taps.first + steps_to(tile, k) * TAP_STEP, TAPS);
    weights[i] = select(vec4f(), w_get4(weights_at(tile.group, c, m, vec4u(tap))), m < vec4u(OUT_CHANNELS));
  }
  workgroupBarrier();
}

// The main loop takes an input beyond the edge as zero, which an infinite weight turns into NaN.
// So a NaN is summed again here, over only the inputs that exist.
fn careful_sums(tile: Tile, pixel: u32, m: vec4u) -> vec4f {
  var sums = vec4f();
  for (var k = 0u; k < volume(tile.taps.count); k++) {
    let steps = steps_to(tile, k);
    let input = unflatten(pixel, CELLS) * INPUT_STRIDE + tile.taps.input - steps * INPUT_STEP;
    let tap = flatten(tile.taps.first + steps * TAP_STEP, TAPS);
    for (var c = 0u; c < select(0u, IN_CHANNELS, all(input < IN)); c++) {
      let x = x_get(input_plane(pixel / volume(CELLS), tile.group, c) + flatten(input, IN));
      sums += x * w_get4(weights_at(tile.group, c, m, vec4u(tap)));
    }
  }
  return sums;
}

fn store(tile: Tile, pixel: u32, m: vec4u, sums: vec4f) {
  let image = pixel / volume(CELLS);
  let output = unflatten(pixel, CELLS) * STRIDE + tile.phase;
  if image >= BATCH || any(output >= OUT) { return; }
  let channels = tile.group * OUT_CHANNELS + m;
  let i = (image * GROUPS * OUT_CHANNELS + channels) * volume(OUT) + flatten(output, OUT);
  y_put4(i, epilogue(i, sums + bias_get4(channels)), m < vec4u(OUT_CHANNELS));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  // Phases and channels change fastest, so workgroups that run together read the same inputs.
  let phase = unflatten(group_of(grid), PHASES);
  let block = group_of(grid) / volume(PHASES);
  let tile = Tile(block / (CHANNEL_TILES * PIXEL_TILES), block % CHANNEL_TILES * 4 * FOURS, phase,
                  taps_of(phase));
  let first_pixel = block / CHANNEL_TILES % PIXEL_TILES * PIXELS * WORKGROUP_SIZE + thread.local;

  var sums: array<array<vec4f, FOURS>, PIXELS>;
  for (var k = 0u; k < volume(tile.taps.count); k++) {
    let shift = tile.taps.input - steps_to(tile, k) * INPUT_STEP;
    var inside: array<bool, PIXELS>;
    var place: array<u32, PIXELS>;
    for (var p = 0u; p < PIXELS; p++) {  // unroll
      let pixel = first_pixel + p * WORKGROUP_SIZE;
      let input = unflatten(pixel, CELLS) * INPUT_STRIDE + shift;
      inside[p] = all(input < IN) & (pixel < BATCH * volume(CELLS));
      place[p] = select(0u, input_plane(pixel / volume(CELLS), tile.group, 0u) + flatten(input, IN), inside[p]);
    }
    for (var first_c = 0u; first_c < IN_CHANNELS; first_c += STAGED_CHANNELS) {
      if k % STAGED_TAPS == 0 { stage_weights(thread, tile, k, first_c); }
      for (var c = 0u; c < min(STAGED_CHANNELS, IN_CHANNELS - first_c); c++) {
        var x: array<f32, PIXELS>;
        for (var p = 0u; p < PIXELS; p++) {  // unroll
          x[p] = select(0.0, x_get(place[p] + (first_c + c) * volume(IN)), inside[p]);
        }
        for (var f = 0u; f < FOURS; f++) {  // unroll
          let w = weights[(k % STAGED_TAPS * STAGED_CHANNELS + c) * FOURS + f];
          for (var p = 0u; p < PIXELS; p++) {  // unroll
            sums[p][f] += x[p] * w;
          }
        }
      }
    }
  }

  // A copy, because an array that is indexed by a variable leaves the registers.
  var results = sums;
  for (var p = 0u; p < PIXELS; p++) {
    for (var f = 0u; f < FOURS; f++) {
      let pixel = first_pixel + p * WORKGROUP_SIZE;
      let m = tile.channel + 4 * f + LANES;
      var result = results[p][f];
      if any(is_nan(result)) { result = careful_sums(tile, pixel, m); }
      store(tile, pixel, m, result);
    }
  }
}
