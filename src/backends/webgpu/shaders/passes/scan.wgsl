// A pass of generic::Scan. Each lane takes a run.

fn visit(i: vec4u, live: vec4<bool>) {
  let first = i / INNER % RUNS * RUN;
  let start = (i / (INNER * RUNS) * LENGTH + first) * INNER + i % INNER;
  let carry = SORT_select(first > vec4u(), carried(i - INNER), identity());
  var total = identity();
  for (var step = 0u; step < min(RUN, LENGTH); step++) {
    let exists = live & (first + step < vec4u(LENGTH));
    total = SORT_select(exists, combined(total, element(start + step * INNER)), total);
    if !GIVES_TOTALS { y_put4(start + step * INNER, combined(carry, total), exists); }
  }
  if GIVES_TOTALS { y_put4(i, total, live); }
}
