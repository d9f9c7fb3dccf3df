// A pass of generic::Merge. A thread takes one element, and uses only the first lane.

// An integer that orders as the element does. Both zeros have one, and so has every NaN.
fn real_key(x: vec4f) -> Whole {
  return negated_if((sign_bits(x) != vec4u()) & !is_nan(x), Whole(min(magnitude_bits(x), INFINITY_BITS + 1), vec4u()));
}

fn whole_key(x: Whole) -> Whole { return wrapped_index(x, WRAP); }

fn comes_before(a: Whole, b: Whole) -> bool { return select(whole_less(a, b).x, whole_less(b, a).x, LARGEST); }

fn held_in(run: u32) -> u32 { return min(HELD, LENGTH - run * RUN); }

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, thread: Thread) {
  let index = index_of(grid, thread);
  let outer = index / (INNER * SLOTS);
  let own_run = index / INNER % SLOTS / HELD;
  var rank = index / INNER % SLOTS % HELD;
  if outer >= OUTER || rank >= held_in(own_run) { return; }

  let line = outer * LENGTH * INNER + index % INNER;
  let slots = outer * SLOTS * INNER + index % INNER;
  let place = place_at(own_run, index);
  let x = x_get4(vec4u(line + place * INNER));
  let key = SORT_key(x);
  let group = own_run / WAYS;
  for (var run = group * WAYS; run < min((group + 1) * WAYS, SLOTS / HELD) && rank < NEW_HELD; run++) {
    var low = 0u;
    var high = select(held_in(run), 0u, run == own_run);
    while low < high {
      let middle = (low + high) / 2;
      let other = SORT_key(x_get4(vec4u(line + place_at(run, slots + (run * HELD + middle) * INNER) * INNER)));
      if select(comes_before(other, key), !comes_before(key, other), run < own_run) { low = middle + 1; } else { high = middle; }
    }
    rank += low;
  }
  if rank >= NEW_HELD { return; }
  let to = vec4u((outer * NEW_SLOTS + group * NEW_HELD + rank) * INNER + index % INNER);
  new_values_put4(to, x, FIRST_LANE);
  new_places_put4(to, whole_of_bits(place, 0u), FIRST_LANE);
}
