// A tensor that is only read in aligned runs of four, each with one load.

@group(0) @binding(BINDING) var<storage, read_write> TENSOR_fours: array<FourBITS>;

fn TENSOR_get4(i: vec4u) -> HELD { return widen_DTYPE(splitBITS(TENSOR_fours[i.x / 4])); }
