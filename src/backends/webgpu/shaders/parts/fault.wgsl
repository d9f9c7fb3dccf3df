// Reports a bad index, which the host turns into an error when the run ends.

@group(0) @binding(FAULT_BINDING) var<storage, read_write> fault: array<atomic<u32>, 4>;

fn report_faults(indices: Whole, are_bad: vec4<bool>) {
  for (var lane = 0u; lane < 4; lane++) {  // unroll
    // wgpu evaluates both sides of &&.
    if are_bad[lane] {
      if atomicExchange(&fault[0], 1u) == 0 {
        atomicStore(&fault[2], indices.low[lane]);
        atomicStore(&fault[3], indices.high[lane]);
      }
    }
  }
}
