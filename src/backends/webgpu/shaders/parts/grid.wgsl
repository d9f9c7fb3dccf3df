// A thread's place. A barrier may depend only on what its whole workgroup shares, and a compiler
// judges a struct of built-ins as one, so there are two.

struct Thread {
  @builtin(local_invocation_index) local: u32,
}

struct Grid {
  @builtin(workgroup_id) group: vec3u,
}

// A long task takes several dispatches, and the host defines where this one starts.
fn group_of(grid: Grid) -> u32 { return first_group() + grid.group.x; }
fn index_of(grid: Grid, thread: Thread) -> u32 { return group_of(grid) * WORKGROUP_SIZE + thread.local; }
