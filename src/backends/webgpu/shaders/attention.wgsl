// Attention with a running softmax, so that no row of scores is ever stored whole.
//
// The rows of one key head are its queries, with the heads that share it interleaved. A team takes
// four rows, one in each lane, so each key and value that it loads serves all four. For each block
// of keys, a member scores KEYS_EACH of them and leaves their weights in workgroup memory. Then it
// adds up VALUE_FOURS fours of the values' width, over the whole block. Many keys are summed a span at
// a time, which keeps the error small.

const BLOCK = TEAM * KEYS_EACH;
const SPAN = max(512 / BLOCK, 1) * BLOCK;
const ROWS = QUERIES * SHARING_HEADS;
// In place of a weight, for a key that a row does not see: its value may be anything, even NaN.
const HIDDEN = vec4u(0xbf800000u);

var<workgroup> weights: array<array<vec4u, BLOCK>, TEAMS>;
var<workgroup> shared_offset: i32;

struct Rows {
  image: u32,
  key_head: u32,
  heads: vec4u,
  queries: vec4u,
}

// Query i sees the keys up to i plus this. The host has clamped what could overflow.
fn causal_offset(thread: Thread) -> i32 {
  if !HAS_POSITION { return OFFSET; }
  if thread.local == 0 {
    shared_offset = OFFSET + (clamp(bitcast<i32>(position_bits(0u)), LEAST_POSITION, MOST_POSITION) - LEAST_POSITION);
  }
  return workgroupUniformLoad(&shared_offset);
}

fn scores_of(rows: Rows, keys: vec4u) -> array<vec4f, KEYS_EACH> {
  let q_rows = rows.image * Q_STRIDES.x + rows.heads * Q_STRIDES.y + rows.queries * Q_STRIDES.z;
  let k_rows = rows.image * K_STRIDES.x + rows.key_head * K_STRIDES.y + keys * K_STRIDES.z;
  var scores: array<vec4f, KEYS_EACH>;
  for (var first = 0u; first < WIDTH; first += 4) {
    let along = first + LANES;
    let live = along < vec4u(WIDTH);
    var q: mat4x4f;
    for (var lane = 0u; lane < 4; lane++) {  // unroll
      q[lane] = select(vec4f(), q_get4(q_rows[lane] + along * Q_STRIDES.w), live);
    }
    for (var n = 0u; n < KEYS_EACH; n++) {  // unroll
      scores[n] += select(vec4f(), k_get4(k_rows[n] + along * K_STRIDES.w), live) * q;
    }
  }
  return scores;
}

fn mask_of(rows: Rows, key: u32) -> vec4f {
  return mask_get4(rows.image * MASK_STRIDES.x + rows.heads * MASK_STRIDES.y + rows.queries * MASK_STRIDES.z + key * MASK_STRIDES.w);
}

// A mask hides a key with false, or with minus infinity if it is added.
fn sees(rows: Rows, key: u32, offset: i32, mask: vec4f) -> vec4<bool> {
  let is_shown = bitcast<vec4u>(mask) != vec4u(select(0u, 0xff800000u, ADDS_MASK));
  return vec4<bool>(key < KEYS) & (vec4i(i32(key)) <= vec4i(rows.queries) + offset) & is_shown;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  // Values too wide for one team's registers are cut into slices, which score the keys again.
  let slice = group_of(grid) % SLICES;
  let first_row = group_of(grid) / SLICES % ROW_TILES * 4 * TEAMS;
  let pair = group_of(grid) / (SLICES * ROW_TILES);
  let team = team_of(thread);
  let member = member_of(thread);
  let own = first_row + 4 * team + LANES;
  let rows = Rows(pair / KEY_HEADS, pair % KEY_HEADS, pair % KEY_HEADS * SHARING_HEADS + own % SHARING_HEADS,
                  own / SHARING_HEADS);
  let first_column = 4 * (slice * TEAM * VALUE_FOURS + member) + LANES;

  let offset = causal_offset(thread);
  let last_query = (min(first_row + 4 * TEAMS, ROWS) - 1) / SHARING_HEADS;
  let end = u32(clamp(i32(last_query) + offset + 1, 0, i32(KEYS)));

  var largest = vec4f(LOWEST);
  var total = vec4f();
  var sums: array<array<vec4f, VALUE_FOURS>, 4>;
  var settled_largest = vec4f(LOWEST);
  var settled_total = vec4f();
  var settled: array<array<vec4f, VALUE_FOURS>, 4>;
  for (var first_key = 0u; first_key < end; first_key += BLOCK) {
    let keys = first_key + member + TEAM * LANES;
    var scores = scores_of(rows, keys);
    var visible: array<vec4<bool>, KEYS_EACH>;
    var next = largest;
    for (var n = 0u; n < KEYS_EACH; n++) {  // unroll
      let mask = mask_of(rows, keys[n]);
      visible[n] = sees(rows, keys[n], offset, mask);
      scores[n] *= SCALE;
      if ADDS_MASK { scores[n] += mask; }
      next = select(next, max(next, scores[n]), visible[n]);
    }
    // Its barriers also end the last block's reading of the weights.
    next = team_max(thread, next);
    let rescale = exp(largest - next);
    largest = next;
    total *= rescale;
    for (var n = 0u; n < KEYS_EACH; n++) {  // unroll
      let weight = exp(scores[n] - largest);
      total += select(vec4f(), weight, visible[n]);
      weights[team][member + TEAM * n] = select(HIDDEN, bitcast<vec4u>(weight), visible[n]);
    }
    workgroupBarrier();

    for (var f = 0u; f < VALUE_FOURS; f++) {  // unroll
      for (var lane = 0u; lane < 4; lane++) {  // unroll
        sums[lane][f] *= rescale[lane];
      }
    }
    for (var key = first_key; key < min(first_key + BLOCK, end); key++) {
      let weight = weights[team][key - first_key];
      let v_row = rows.image * V_STRIDES.x + rows.key_head * V_STRIDES.y + key * V_STRIDES.z;
      for (var f = 0u; f < VALUE_FOURS; f++) {  // unroll
        let v = v_get4(v_row + (first_column + 4 * TEAM * f) * V_STRIDES.w);
        for (var lane = 0u; lane < 4; lane++) {  // unroll
          sums[lane][f] += select(bitcast<f32>(weight[lane]) * v, vec4f(), weight[lane] == HIDDEN.x);
        }
      }
    }

    let is_last = first_key + BLOCK >= end;
    if KEYS > SPAN && (is_last || (first_key + BLOCK) % SPAN == 0) {
      let fade = exp(settled_largest - largest);
      settled_largest = largest;
      settled_total = settled_total * fade + total;
      total = select(vec4f(), settled_total, is_last);
      for (var f = 0u; f < VALUE_FOURS; f++) {  // unroll
        for (var lane = 0u; lane < 4; lane++) {  // unroll
          settled[lane][f] = settled[lane][f] * fade[lane] + sums[lane][f];
          sums[lane][f] = select(vec4f(), settled[lane][f], is_last);
        }
      }
    }
  }

  total = team_sum(thread, total);
  let is_blind = magnitude_bits(total) == vec4u();
  let divisor = select(total, vec4f(1), is_blind);
  let y_rows = ((rows.image * KEY_HEADS * SHARING_HEADS + rows.heads) * QUERIES + rows.queries) * VALUE_WIDTH;
  var results = sums;
  for (var lane = 0u; lane < 4; lane++) {
    for (var f = 0u; f < VALUE_FOURS; f++) {
      let columns = first_column + 4 * TEAM * f;
      let i = y_rows[lane] + columns;
      let bits = select(bitcast<vec4u>(results[lane][f] / divisor[lane]), NAN_BITS, BLIND_GIVES_NAN && is_blind[lane]);
      if own[lane] < ROWS { y_put4(i, epilogue(i, bitcast<vec4f>(bits)), columns < vec4u(VALUE_WIDTH)); }
    }
  }
}
