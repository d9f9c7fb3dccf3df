// The rows of a table, each of LENGTH elements, that some indices name.

fn visit(i: vec4u, live: vec4<bool>) {
  let rows = indices_at(i / LENGTH);
  report_faults(rows, live & (rows.low >= vec4u(ROWS)));
  y_put4(i, table_at(rows.low * LENGTH + i % LENGTH), live);
}
