// A sum of about TERMS terms in three levels, so that its error hardly grows with its length. A
// compensated sum would not do, because a driver may simplify the compensation away.

const RUN = 32u;

struct Cascade {
  near: vec4f,
  middle: vec4f,
  far: vec4f,
  terms: u32,
}

fn accumulate(sum: ptr<function, Cascade>, x: vec4f) {
  (*sum).near += x;
  if TERMS <= RUN { return; }
  (*sum).terms++;
  if (*sum).terms % RUN != 0 { return; }
  (*sum).middle += (*sum).near;
  (*sum).near = vec4f();
  if (*sum).terms % (RUN * RUN) != 0 { return; }
  (*sum).far += (*sum).middle;
  (*sum).middle = vec4f();
}

fn total_of(sum: Cascade) -> vec4f {
  if TERMS <= RUN { return sum.near; }
  return (sum.near + sum.middle) + sum.far;
}
