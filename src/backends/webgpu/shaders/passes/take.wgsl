// A pass of generic::Take.

fn visit(i: vec4u, live: vec4<bool>) {
  let indices = indices_get4(index_offsets(i));
  let places = wrapped_index(indices, LENGTH);
  report_faults(indices, live & !unsigned_less(places, whole_of_bits(LENGTH, 0u)));
  y_put4(i, x_get4(x_offsets(i) + places.low * bitcast<u32>(X_ALONG)), live);
}
