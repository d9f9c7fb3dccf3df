// A tensor that is only written in aligned runs of four. What lies past its end stays as it was.

fn TENSOR_put4(i: vec4u, values: HELD, live: vec4<bool>) {
  var bits = narrow_DTYPE(values);
  if TENSOR_span % 4 != 0 && !live.w { bits = select(splitBITS(TENSOR_load(i.x / 4)), bits, live); }
  if live.x { TENSOR_save(i.x / 4, joinBITS(bits)); }
}
