/** Flops a nanosecond are GFLOP/s, and bytes a nanosecond GB/s. */
function rooflineRoofs(rows) {
  const named = (test) =>
      Object.entries(data.ceilings)
          .filter(([name, rate]) => test(name) && rate > 0)
          .map(([name, rate]) => ({name: name.split("_")[0], rate: rate / 1e9}));
  // Where bf16 is only widened, its roof is that of f32, and the two names would overlap.
  const widened = data.ceilings.bf16_flops < 1.1 * data.ceilings.f32_flops;
  const flat = named((name) => !name.endsWith("_bytes") && !(widened && name === "bf16_flops"));
  const sloped = named((name) => name.endsWith("_bytes"));
  // A case that fits a cache was held to that cache's rate, which the run's ceilings leave out.
  const bound = rows.filter((row) => row.roofline > 0 && row.limit !== "compute");
  const cached = greatest(bound.map((row) => row.bytes / row.ns / row.roofline));
  if (cached > 1.2 * greatest([0, ...sloped.map((roof) => roof.rate)])) {
    sloped.push({name: "cache", rate: cached});
  }
  const fastestFirst = (a, b) => b.rate - a.rate;
  return {flat: flat.sort(fastestFirst), sloped: sloped.sort(fastestFirst)};
}

function drawRoofline(section) {
  const plottable = (row) => row.ns > 0 && row.flops > 0 && row.bytes > 0;
  const ours = data.changes.filter(plottable);
  const rivals = data.others.filter(plottable);
  if (ours.length === 0) return;
  section.hidden = false;

  const {flat, sloped} = rooflineRoofs(ours);
  const intensity = (row) => row.flops / row.bytes;
  const rate = (row) => row.flops / row.ns;
  const all = [...ours, ...rivals];
  const peak = flat[0]?.rate ?? Infinity;
  const bandwidth = sloped[0]?.rate ?? Infinity;
  const ridges = flat.length > 0 ? sloped.map((roof) => peak / roof.rate) : [];
  const xs = [...all.map(intensity), ...ridges];
  const ys = [...all.map(rate), ...flat.map((roof) => roof.rate)];
  const [x0, x1, y0, y1] = [least(xs) / 2, greatest(xs) * 2, least(ys) / 1.6, greatest(ys) * 1.6];

  const box = {left: 44, right: Math.max(320, section.clientWidth - 36) - 6, top: 6, bottom: 356};
  const x = logScale(x0, x1, box.left, box.right);
  const y = logScale(y0, y1, box.bottom, box.top);
  const plot = svg("svg", {
    viewBox: `0 0 ${box.right + 6} ${box.bottom + 40}`,
    role: "img",
    "aria-label": "Roofline plot",
  });
  const label = (text, at) => plot.append(svg("text", {"text-anchor": "middle", ...at}, text));
  const ticks = (low, high) => {
    const found = [];
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; ++power) {
      for (const lead of high / low > 500 ? [1] : [1, 3]) found.push(Number(`${lead}e${power}`));
    }
    return found.filter((tick) => tick >= low && tick <= high);
  };
  for (const tick of ticks(x0, x1)) {
    plot.append(svg("path", {class: "grid", d: `M${x(tick)} ${box.top}V${box.bottom}`}));
    label(String(tick), {x: x(tick), y: box.bottom + 15});
  }
  for (const tick of ticks(y0, y1)) {
    plot.append(svg("path", {class: "grid", d: `M${box.left} ${y(tick)}H${box.right}`}));
    label(String(tick), {x: box.left - 6, y: y(tick) + 4, "text-anchor": "end"});
  }
  label("flops per byte", {x: (box.left + box.right) / 2, y: box.bottom + 32});
  label("GFLOP/s", {transform: `translate(8 ${(box.top + box.bottom) / 2}) rotate(-90)`});

  const outline = [];
  let lastDrawn = Infinity;
  for (const roof of sloped) {
    const [from, to] = [Math.max(x0, y0 / roof.rate), Math.min(x1, Math.min(peak, y1) / roof.rate)];
    // Reading and copying are often too close to label both.
    if (from >= to || roof.rate * 1.5 > lastDrawn) continue;
    lastDrawn = roof.rate;
    const [ax, ay, bx, by] = [x(from), y(from * roof.rate), x(to), y(to * roof.rate)];
    const outer = roof === sloped[0];
    if (outer) outline.push([ax, ay], [bx, by]);
    plot.append(svg("path", {class: outer ? "roof" : "roof minor", d: `M${ax} ${ay}L${bx} ${by}`}));
    const angle = (Math.atan2(by - ay, bx - ax) * 180) / Math.PI;
    label(`${roof.name} ${digits(roof.rate)} GB/s`, {
      transform: `translate(${(ax + bx) / 2} ${(ay + by) / 2}) rotate(${angle}) translate(0 -6)`,
    });
  }
  for (const roof of flat) {
    const [from, height] = [x(Math.max(x0, roof.rate / bandwidth)), y(roof.rate)];
    const outer = roof === flat[0];
    if (outer) outline.push([from, height], [box.right, height]);
    plot.append(
        svg("path", {class: outer ? "roof" : "roof minor", d: `M${from} ${height}H${box.right}`}));
    label(`${roof.name} ${digits(roof.rate)} GFLOP/s`,
          {x: box.right, y: height - 6, "text-anchor": "end"});
  }
  if (outline.length > 0) {
    const d = `M${outline[0][0]} ${box.bottom}L${outline.join("L")}V${box.bottom}Z`;
    plot.prepend(svg("path", {class: "under", d}));
  }

  const dot = (row, tone, r) => {
    const roofline = row.roofline > 0 ? `, ${share(row.roofline)} of its roofline` : "";
    const words =
        `${caseName(row)}\n${row.implementation}: ${digits(rate(row))} GFLOP/s${roofline}`;
    const at = {cx: x(intensity(row)), cy: y(rate(row)), r};
    plot.append(svg("circle", {class: `dot ${tone}`, ...at}, svg("title", {}, words)));
  };
  const toneOf = (row) => ({slower: "bad", faster: "good"})[row.finding] ?? "ours";
  for (const row of ours.filter((each) => each.roofline > 0)) {
    const top = Math.max(box.top, y(rate(row) / row.roofline));
    plot.append(svg(
        "path", {class: `stem ${toneOf(row)}`, d: `M${x(intensity(row))} ${y(rate(row))}V${top}`}));
  }
  for (const row of rivals) dot(row, "rival", 3.2);
  for (const row of ours) dot(row, toneOf(row), row.share ? 2.5 + 16 * Math.sqrt(row.share) : 4.8);

  const owners = (rows) => [...new Set(rows.map((row) => row.implementation))].join(", ");
  const keys = [
    ["ours", owners(ours)],
    ["good", ours.some((row) => row.finding === "faster") && "faster than base"],
    ["bad", ours.some((row) => row.finding === "slower") && "slower than base"],
    ["rival", owners(rivals)],
  ];
  const legend =
      keys.filter(([, words]) => words).map(([tone, words]) => html("span", {class: tone}, words));
  section.append(plot, html("div", {class: "legend"}, ...legend));
}
