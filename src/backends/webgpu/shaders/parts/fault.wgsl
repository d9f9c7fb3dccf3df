// Reports a run's first bad index, which the host turns into an error when the run ends.

@group(0) @binding(FAULT_BINDING) var<storage, read_write> fault: array<u32, 4>;
@group(0) @binding(SPOILT_BINDING) var<storage, read_write> spoilt: atomic<u32>;

fn run_is_spoilt() -> bool { return atomicLoad(&spoilt) != 0; }

fn report_faults(indices: Whole, are_bad: vec4<bool>) {
  for (var lane = 0u; lane < 4; lane++) {  // unroll
    // wgpu evaluates both sides of &&.
    if are_bad[lane] {
      if atomicExchange(&spoilt, 1u) == 0 { fault = array(1u, 0u, indices.low[lane], indices.high[lane]); }
    }
  }
}
