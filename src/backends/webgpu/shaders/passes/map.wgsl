// A chain of element-wise operators in one pass, or a copy between any strides.

fn visit(i: vec4u, live: vec4<bool>) { y_put_at(i, epilogue(i, live), live); }
