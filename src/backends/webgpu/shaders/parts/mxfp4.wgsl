// Decoding MXFP4.

const NAN_SCALE = vec4u(255);

// Twice the magnitude of the code in the low half of each byte: 0, 1, 2, 3, 4, 6, 8 or 12.
fn doubled_magnitudes(codes: vec4u) -> vec4u {
  let large = (codes >> vec4u(2)) & vec4u(0x01010101);
  let largest = codes & (codes >> vec4u(1)) & large;
  return (codes & vec4u(0x07070707)) + (codes & (3 * large)) + 2 * largest;
}

// The elements `i` of a tensor, from the bytes and scales that hold them. It works on bits, since
// a device may flush the smallest results.
fn decode_mxfp4(i: vec4u, bytes: vec4u, scale: vec4u) -> vec4f {
  let codes = (bytes >> (i % 2 * 4)) & vec4u(15);
  let doubled = doubled_magnitudes(codes);
  let unscaled = bitcast<vec4u>(vec4f(doubled));
  let exponent = (unscaled >> vec4u(23)) + scale;  // With 128 too much.
  var bits = unscaled + ((scale - 128) << vec4u(23));
  bits = select(bits, doubled << (scale + 21), exponent <= vec4u(128));
  bits = select(bits, INFINITY_BITS, exponent >= vec4u(128 + 255));
  bits = select(bits, vec4u(), doubled == vec4u()) | ((codes & vec4u(8)) << vec4u(28));
  return from_bits(select(bits, NAN_BITS, scale == NAN_SCALE));
}
