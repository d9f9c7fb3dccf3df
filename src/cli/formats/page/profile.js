const total = (rows, field) => rows.reduce((sum, row) => sum + (row[field] ?? 0), 0);

function drawSummary() {
  $("#machine").textContent = data.machine;
  $("#title").textContent = data.cases.length === 1 ? data.cases[0].case : `${data.cases.length} cases`;
  const [whole, steps] = [total(data.cases, "median_ns"), total(data.changes, "ns")];
  const left = total(data.changes.filter((row) => !row.kernel), "ns");
  for (const [figure, words] of [
    [time(whole), "for a call"],
    [`${digits(total(data.changes, "flops") / whole)} GFLOP/s`, "over the whole"],
    [time(total(data.changes, "spare_ns")), "above the roofline"],
    [share(Math.max(0, 1 - steps / whole)), "between the steps"],
    ...(left > 0 ? [[share(left / whole), "stayed with PyTorch"]] : []),
  ]) {
    $("#tiles").append(html("div", {}, html("b", {}, figure), html("span", {}, words)));
  }
}

function drawTimes(section) {
  const longest = greatest(data.changes.map((row) => row.ns));
  const part = (tone, from, ns) => html("i", {
    class: `fill ${tone}`,
    style: `left: ${(100 * from) / longest}%; width: ${(100 * ns) / longest}%`,
  });
  showSome(section, section.querySelector(".bars"), data.changes, 18, (row) => {
    const floor = row.ns - row.spare_ns;
    const track =
        html("div", {class: "track"}, part("rival", 0, floor), part("ours", floor, row.spare_ns));
    return html("div", {class: "bar"}, nameBox(caseName(row)), track, html("b", {}, time(row.ns)));
  });
}

function drawSteps(section) {
  const rate = (row) => (row.limit === "compute" ? `${digits(row.flops / row.ns)} GFLOP/s`
                                                 : `${digits(row.bytes / row.ns)} GB/s`);
  const columns = [
    ["runs", (row) => String(row.runs)],
    ["time", (row) => time(row.ns)],
    ["share", (row) => share(row.share)],
    ["rate", (row) => (row.limit ? rate(row) : "")],
    ["limit", (row) => row.limit],
    ["roofline", (row) => (row.limit ? share(row.roofline) : "")],
    ["to save", (row) => time(row.spare_ns)],
  ];
  section.querySelector("thead tr").append(
      html("th", {}, "step"), html("th", {}, "kernel"),
      ...columns.map(([heading]) => html("th", {class: "number"}, heading)));
  showSome(section, section.querySelector("tbody"), data.changes, 50, (row) => html(
      "tr", {}, html("td", {}, caseName(row), html("small", {}, row.operators)),
      html("td", {}, row.kernel || "PyTorch", html("small", {}, row.method)),
      ...columns.map(([, text]) => html("td", {class: "number"}, text(row)))));
}

offerThemes();
drawSummary();
drawTimes($("#times"));
drawRoofline($("#roofline"));
drawSteps($("#steps"));
