// MXFP4 by MXFP4. Twice a code's value is a small integer, so a block's 32 products are summed
// exactly by eight packed int8 dot products, and only that sum meets the two scales. A workgroup
// expands STEP blocks of its rows and columns into workgroup memory; a thread has 4 by 4 sums.

const DOWN = WORKGROUP_SIZE / ACROSS;

// One block of four rows, each in its lane.
struct Blocks {
  bytes: array<vec4u, 8>,
  scales: vec4u,
}

// A's rows, then B's.
var<workgroup> tile: array<array<Blocks, DOWN + ACROSS>, STEP>;

// Twice the value of the code in the low half of each byte, as int8.
fn expand(codes: vec4u) -> vec4u {
  const tops = vec4u(0x80808080u);
  let size = doubled_magnitudes(codes);
  let negative = ((codes >> vec4u(3)) & vec4u(0x01010101)) * 255;
  return (size & ~negative) | (((tops - size) ^ tops) & negative);
}

fn stage(thread: Thread, row: u32, column: u32, first_block: u32) {
  workgroupBarrier();
  for (var i = thread.local; i < 4 * STEP * (DOWN + ACROSS); i += WORKGROUP_SIZE) {
    let word = i % 4;
    let block = i / 4 % STEP;
    let four = i / (4 * STEP);
    let lines = select(column + 4 * (four - DOWN), row + 4 * four, four < DOWN) + LANES;
    let blocks = lines * BLOCKS + first_block + block;
    let at = 4 * blocks + word;
    var codes: vec4u;
    var scales: vec4u;
    if four < DOWN {
      codes = vec4u(a_load(at.x), a_load(at.y), a_load(at.z), a_load(at.w));
      if word == 0 { scales = a_scales_get4(blocks).low; }
    } else {
      codes = vec4u(b_load(at.x), b_load(at.y), b_load(at.z), b_load(at.w));
      if word == 0 { scales = b_scales_get4(blocks).low; }
    }
    // Even elements, then odd ones: any order will do, if both operands have it.
    tile[block][four].bytes[2 * word] = expand(codes);
    tile[block][four].bytes[2 * word + 1] = expand(codes >> vec4u(4));
    if word == 0 { tile[block][four].scales = scales; }
  }
  workgroupBarrier();
}

// The scales' product may lie beyond f32 though the result does not, so it is applied in halves.
fn scaled(sums: vec4i, a_scale: u32, b_scales: vec4u) -> vec4f {
  let exponent = vec4i(a_scale + b_scales) - 2 * 128;
  let first = exponent >> vec4u(1);
  let partly = vec4f(sums) * power_of_two(first);
  let is_valid = max(vec4u(a_scale), b_scales) != NAN_SCALE;
  // The selection also keeps a compiler from multiplying the two powers first.
  return select(from_bits(NAN_BITS), partly, is_valid) * power_of_two(exponent - first);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let first_row = group_of(grid) / COLUMN_TILES * 4 * DOWN;
  let first_column = group_of(grid) % COLUMN_TILES * 4 * ACROSS;
  let down = thread.local / ACROSS;
  let across = thread.local % ACROSS;

  var sums: array<vec4f, 4>;
  for (var first_block = 0u; first_block < BLOCKS; first_block += STEP) {
    stage(thread, first_row, first_column, first_block);
    for (var block = 0u; block < min(STEP, BLOCKS - first_block); block++) {
      var exact = array<vec4i, 4>();
      for (var word = 0u; word < 8; word++) {
        let a = tile[block][down].bytes[word];
        let b = tile[block][DOWN + across].bytes[word];
        for (var r = 0u; r < 4; r++) {  // unroll
          exact[r] += vec4i(dot4I8Packed(a[r], b.x), dot4I8Packed(a[r], b.y),
                            dot4I8Packed(a[r], b.z), dot4I8Packed(a[r], b.w));
        }
      }
      let a_scales = tile[block][down].scales;
      let b_scales = tile[block][DOWN + across].scales;
      for (var r = 0u; r < 4; r++) {  // unroll
        sums[r] += scaled(exact[r], a_scales[r], b_scales);
      }
    }
  }

  var results = sums;
  for (var r = 0u; r < 4; r++) {
    let row = first_row + 4 * down + r;
    let columns = first_column + 4 * across + LANES;
    let i = row * COLUMNS + columns;
    if row < ROWS { y_put4(i, epilogue(i, results[r]), columns < vec4u(COLUMNS)); }
  }
}
