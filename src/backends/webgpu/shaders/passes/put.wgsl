// A pass of generic::Put. A thread takes one element, and uses only the first lane.

// Where in its line the index of this rank is.
fn source_of(line: vec4u, rank: u32) -> vec4u { return order_get4(line + rank * INDICES_ALONG).low; }
fn index_at(line: vec4u, rank: u32) -> Whole { return indices_get4(line + source_of(line, rank) * INDICES_ALONG); }

fn ranks_before(line: vec4u, place: u32) -> u32 {
  var low = 0u;
  var high = INDICES;
  while low < high {
    let middle = (low + high) / 2;
    if whole_less(wrapped_index(index_at(line, middle), LENGTH), whole_of_bits(place, 0u)).x { low = middle + 1; } else { high = middle; }
  }
  return low;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let i = vec4u(index_of(grid, thread));
  if i.x >= COUNT { return; }
  let place = i.x / INNER % LENGTH;
  let line = index_offsets(i);
  let begin = ranks_before(line, place);
  let end = ranks_before(line, place + 1);
  if place == 0 && begin > 0 { report_faults(index_at(line, 0u), FIRST_LANE); }
  if place == LENGTH - 1 && end < INDICES { report_faults(index_at(line, end), FIRST_LANE); }

  var x = x_get4(i);
  for (var first = select(end - 1, begin, ADDS || begin == end); first < end; first += AT_ONCE) {
    for (var step = 0u; step < AT_ONCE; step++) {  // unroll
      let value = values_get4(value_offsets(i) + source_of(line, first + step) * VALUES_ALONG);
      if first + step < end { x = SORT_select(Truth(ADDS), SORT_add(x, value), value); }
    }
  }
  y_put4(i, x, FIRST_LANE);
}
