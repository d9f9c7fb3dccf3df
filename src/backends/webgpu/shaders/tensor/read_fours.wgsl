// A tensor that is only read in aligned runs of four, each with one load.

fn TENSOR_get4(i: vec4u) -> HELD { return widen_DTYPE(splitBITS(TENSOR_load(i.x / 4))); }
