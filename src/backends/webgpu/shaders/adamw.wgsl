// One step of AdamW. The host has folded the step number into RATE and ROOT_SCALE.

fn visit(i: vec4u, live: vec4<bool>) {
  let gradient = gradient_at(i);
  let m = BETA1 * m_at(i) + REST1 * gradient;
  let v = BETA2 * v_at(i) + REST2 * gradient * gradient;
  new_theta_put4(i, DECAY * theta_at(i) - RATE * m / (sqrt(v) * ROOT_SCALE + EPS), live);
  new_m_put4(i, m, live);
  new_v_put4(i, v, live);
}
