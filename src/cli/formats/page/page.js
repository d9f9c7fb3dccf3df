function drawHeader() {
  document.title = `kingpost: ${data.verdict}`;
  $("#machine").textContent = data.machine;
  filled($("#verdict"), {class: data.fails ? "bad" : ""}, [data.verdict]);
  const base = data.base ? [" against ", html("b", {}, data.base)] : [];
  $("#summary").append(html("b", {}, data.head), ...base, `: ${data.tally}.`);
  const differences = data.differences.map((each) => `Not comparable: ${each}`);
  for (const note of [...differences, ...data.notes]) $("#notes").append(html("li", {}, note));
  $("footer").append(`${data.method} Run at ${data.started} with kingpost ${data.version}.`);
}

function drawTiles() {
  const tile = (figure, words, tone = "") =>
      $("#tiles").append(html("div", {class: tone}, html("b", {}, String(figure)),
                              html("span", {class: "name", title: words}, words)));
  const ran = data.changes.filter((row) => row.status && row.status !== "unsupported");
  const passed = ran.filter((row) => row.status === "passed");
  tile(`${passed.length} / ${ran.length}`, "passed", passed.length < ran.length ? "bad" : "");
  if (data.changes.some((row) => row.speedup)) {
    const [slower, faster] = [withFinding("slower").length, withFinding("faster").length];
    tile(faster, "faster than base", faster > 0 ? "good" : "");
    tile(slower, "slower than base", slower > 0 ? "bad" : "");
  }
  const rooflines = passed.map((row) => row.roofline).filter((value) => value > 0);
  if (rooflines.length > 0) tile(share(middle(rooflines)), "of the roofline, median");
  const isJudged = (contest) => ran.some((row) => row.implementation === contest.subject);
  for (const contest of data.contests.filter(isJudged).slice(0, 3)) {
    tile(`${digits(contest.geomean)}×`, `against ${contest.rival}`, "ours");
  }
}

function drawFailures(section) {
  const failed =
      withFinding("new_failure", "still_failing").sort((a, b) => urgency(a) - urgency(b));
  section.hidden = failed.length === 0;
  const draw = (row) => html(
      "details", {}, html("summary", {}, pill(row.finding), ` ${fullName(row)}: ${row.status}`),
      html("pre", {}, row.message));
  showSome(section, section.appendChild(html("div")), failed, 10, draw);
}

offerThemes();
drawHeader();
drawTiles();
drawFailures($("#failures"));
// The plot is drawn to the width that the bars leave it.
drawSpeedups($("#speedups"));
drawRoofline($("#roofline"));
drawHistory($("#history"));
drawTable($("#results"));
