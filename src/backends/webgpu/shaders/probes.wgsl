// Loops that press on one limit each. Every result can reach memory, so none can be left out.

struct Thread {
  @builtin(local_invocation_index) local: u32,
  @builtin(workgroup_id) group: vec3u,
  @builtin(num_workgroups) groups: vec3u,
}

@group(0) @binding(0) var<storage, read_write> source: array<vec4u>;
@group(0) @binding(1) var<storage, read_write> sink: array<vec4u>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn multiply_add(thread: Thread) {
  let seed = from_bits(source[thread.local % 2]);
  var sums: array<vec4f, CHAINS>;
  for (var chain = 0u; chain < CHAINS; chain++) {  // unroll
    sums[chain] = seed + vec4f(4 * chain + LANES);
  }
  for (var turn = 0u; turn < TURNS; turn++) {
    for (var n = 0u; n < REPEATS; n++) {  // unroll
      for (var chain = 0u; chain < CHAINS; chain++) {  // unroll
        sums[chain] = fma(sums[chain], seed.xxxx, seed.yyyy);
      }
    }
  }
  var total = vec4f();
  for (var chain = 0u; chain < CHAINS; chain++) {  // unroll
    total += sums[chain];
  }
  if sum_of(total) == 1 { sink[0] = bitcast<vec4u>(total); }
}

// As in a product's tile, an operand serves several dot products.
@compute @workgroup_size(WORKGROUP_SIZE)
fn dot_int8(thread: Thread) {
  var a = source[thread.local % 2];
  let b = source[2 + thread.local % 2];
  var sums: array<vec4i, 4>;
  for (var turn = 0u; turn < TURNS; turn++) {
    for (var r = 0u; r < 4; r++) {  // unroll
      sums[r] += vec4i(dot4I8Packed(a[r], b.x), dot4I8Packed(a[r], b.y),
                       dot4I8Packed(a[r], b.z), dot4I8Packed(a[r], b.w));
    }
    a += b;
  }
  let total = sums[0] ^ sums[1] ^ sums[2] ^ sums[3];
  if any(total == vec4i(1)) { sink[0] = vec4u(total); }
}

// A workgroup makes TURNS passes side by side, and starts again where the data ends.
fn place(thread: Thread, turn: u32) -> u32 {
  let group = thread.group.y * thread.groups.x + thread.group.x;
  return (group % SPANS * TURNS + turn) * WORKGROUP_SIZE + thread.local;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn read_memory(thread: Thread) {
  var seen = vec4u();
  for (var turn = 0u; turn < TURNS; turn++) {
    seen |= source[place(thread, turn)];
  }
  if any(seen == vec4u(1)) { sink[0] = seen; }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn copy_memory(thread: Thread) {
  for (var turn = 0u; turn < TURNS; turn++) {
    sink[place(thread, turn)] = source[place(thread, turn)];
  }
}
