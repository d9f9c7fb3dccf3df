// Mamba's scan. A team takes one channel, and each member keeps its share of the states in
// registers. They advance four steps at a time, one in each lane, and then add up their outputs.

const TERMS = STATES_EACH;

// A slow decay compounds over thousands of steps, and so would the bias of a driver's own exp.
fn decay_of(x: vec4f) -> vec4f {
  let series = 1 + x * (1 + x * (1 / 2.0 + x * (1 / 6.0 + x * (1 / 24.0 + x * (1 / 120.0)))));
  return select(exp(x), series, abs(x) < vec4f(0.125));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let channel = group_of(grid) * TEAMS + team_of(thread);
  let member = member_of(thread);

  var states: array<f32, STATES_EACH>;
  for (var first = 0u; first < STEPS; first += 4) {
    let t = first + LANES;
    let delta = delta_get4(channel * STEPS + t);
    let u = u_get4(channel * STEPS + t);
    var sums = Cascade();  // wgpu 27 would not clear it on each turn otherwise.
    for (var n = 0u; n < STATES_EACH; n++) {
      let state = n * TEAM + member;
      if state >= STATES { break; }
      let decay = decay_of(delta * a_get(channel * STATES + state));
      var h = delta * b_get4(state * STEPS + t) * u;
      h.x += decay.x * states[n];
      h.y += decay.y * h.x;
      h.z += decay.z * h.y;
      h.w += decay.w * h.z;
      states[n] = h.w;
      accumulate(&sums, c_get4(state * STEPS + t) * h);
    }
    let y = team_sum(thread, total_of(sums));
    if member == 0 && channel < CHANNELS { y_put4(channel * STEPS + t, y, t < vec4u(STEPS)); }
  }
}
