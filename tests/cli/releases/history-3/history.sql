PRAGMA application_id = 1263554387;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE published (
  digest TEXT NOT NULL,
  workload TEXT NOT NULL,
  hardware TEXT NOT NULL,
  implementation TEXT NOT NULL,
  statistic TEXT NOT NULL,
  ns INTEGER NOT NULL,
  document TEXT NOT NULL,
  PRIMARY KEY (workload, digest));
CREATE TABLE results (
  id INTEGER PRIMARY KEY,
  run INTEGER NOT NULL REFERENCES runs,
  series INTEGER NOT NULL REFERENCES series,
  suite TEXT NOT NULL,
  name TEXT NOT NULL,
  implementation TEXT NOT NULL,
  status TEXT NOT NULL,
  median_ns INTEGER,
  document TEXT NOT NULL,
  comparisons TEXT NOT NULL,
  UNIQUE (run, suite, name, implementation));
INSERT INTO "results" VALUES(1,1,1,'suite','layer/M=1','kingpost','passed',396,'{"suite":"suite","case":"layer/M=1","implementation":"kingpost","role":"ours","backend":"cpu","status":"passed","flops":4160,"bytes":8576,"median_ns":396,"interval_ns":[391,401],"samples":6,"roofline_fraction":0.11835557041746197,"roofline_limit":"read","calls_per_sample":43,"cold":false,"guarded":true,"timer":"steady clock","device":"AMD EPYC","version":"0.1.0","check_method":"f64, every element","relative_error":1.4062079023458268e-07,"worst_share":0.1465277437387255,"peak_bytes":13946880,"setup_ns":6894448,"workload":"b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74","samples_ns":[401.0,401.0,391.0,391.0,401.0,391.0]}','[]');
INSERT INTO "results" VALUES(2,1,2,'suite','layer/M=1','silu.c','incorrect_numerical',NULL,'{"suite":"suite","case":"layer/M=1","implementation":"silu.c","role":"kernel","backend":"cpu","status":"incorrect_numerical","flops":4160,"bytes":8576,"message":"y: 64 of 64 elements are wrong (everywhere). The worst is at [0,0]: got -0.278452635, wanted 0 within 0","device":"AMD EPYC","check_method":"f64, every element","relative_error":1.2207823464457659,"worst_share":null,"workload":"b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74"}','[]');
INSERT INTO "results" VALUES(3,1,3,'suite','layer/M=20','kingpost','passed',1819,'{"suite":"suite","case":"layer/M=20","implementation":"kingpost","role":"ours","backend":"cpu","status":"passed","flops":83200,"bytes":15872,"median_ns":1819,"interval_ns":[1803,1824],"samples":6,"roofline_fraction":0.44491040734538123,"roofline_limit":"compute","calls_per_sample":43,"cold":false,"guarded":true,"timer":"steady clock","device":"AMD EPYC","version":"0.1.0","check_method":"f64, every element","relative_error":1.0140764025319552e-07,"worst_share":0.18169646408502085,"peak_bytes":13983744,"setup_ns":632897,"workload":"d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b","samples_ns":[1823.0,1824.0,1823.0,1803.0,1813.0,1814.0]}','[]');
INSERT INTO "results" VALUES(4,1,4,'suite','layer/M=20','silu.c','incorrect_numerical',NULL,'{"suite":"suite","case":"layer/M=20","implementation":"silu.c","role":"kernel","backend":"cpu","status":"incorrect_numerical","flops":83200,"bytes":15872,"message":"y: 1280 of 1280 elements are wrong (everywhere). The worst is at [0,0]: got -0.278452635, wanted 0 within 0","device":"AMD EPYC","check_method":"f64, every element","relative_error":1.1161760578893978,"worst_share":null,"workload":"d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b"}','[]');
INSERT INTO "results" VALUES(5,1,5,'suite','gate','kingpost','passed',281,'{"suite":"suite","case":"gate","implementation":"kingpost","role":"ours","backend":"cpu","status":"passed","flops":150,"bytes":600,"median_ns":281,"interval_ns":[280,290],"samples":6,"roofline_fraction":0.005936177175664393,"roofline_limit":"copy","calls_per_sample":43,"cold":false,"guarded":true,"timer":"steady clock","device":"AMD EPYC","version":"0.1.0","check_method":"f64, every element","relative_error":0.0017745882233036342,"worst_share":0.9274543550140755,"peak_bytes":13168640,"setup_ns":697558,"workload":"6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449","samples_ns":[281.0,280.0,290.0,281.0,281.0,281.0]}','[]');
INSERT INTO "results" VALUES(6,1,6,'suite','gate','silu.c','unsupported',NULL,'{"suite":"suite","case":"gate","implementation":"silu.c","role":"kernel","backend":"cpu","status":"unsupported","flops":150,"bytes":600,"message":"needs f32","device":"AMD EPYC","workload":"6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449"}','[]');
CREATE TABLE revisions (
  run INTEGER NOT NULL REFERENCES runs,
  implementation TEXT NOT NULL,
  commit_id TEXT NOT NULL,
  branch TEXT NOT NULL,
  dirty INTEGER NOT NULL,
  code TEXT NOT NULL,
  PRIMARY KEY (run, implementation)) WITHOUT ROWID;
INSERT INTO "revisions" VALUES(1,'kingpost','','',0,'410596f215355a3e58e13f49fe97985a1f5a4e5548707cffbf48ecf68e1d959e');
INSERT INTO "revisions" VALUES(1,'silu.c','','',0,'761834a28ff944b51add2577bd1fbdaa3b6ef6afb3760abc6007023d56702b59');
CREATE TABLE runs (
  id INTEGER PRIMARY KEY,
  run_id TEXT NOT NULL UNIQUE,
  started TEXT NOT NULL,
  setup TEXT NOT NULL,
  code TEXT NOT NULL,
  commit_id TEXT NOT NULL,
  branch TEXT NOT NULL,
  dirty INTEGER NOT NULL,
  header TEXT NOT NULL);
INSERT INTO "runs" VALUES(1,'7dc5741c8fdae8c573a124ef','2026-12-29T15:20:05Z','cd37c6fb016a6d56 -O2','886b8eda501a78c8','','',0,'{"schema":1,"started":"2026-12-29T15:20:05Z","complete":true,"environment":{"cpu":"AMD EPYC","isa":"avx2","threads":2,"backend":"cpu","device":"AMD EPYC","cache_bytes":{"l1":32768,"l2":524288,"l3":33554432},"os":"Linux 7.3.0-fc-v793 x86_64","version":"0.1.0"},"protocol":{"command":"bench","cold":false,"seed":0,"timeout_seconds":null,"memory_limit_bytes":null,"budget_seconds":0.002,"threshold_percent":2.0,"against":[],"kernels":["silu.c"],"baseline":"","kernel_flags":"-O2","runners":[],"math":"exact"},"identities":{"kingpost":"410596f215355a3e58e13f49fe97985a1f5a4e5548707cffbf48ecf68e1d959e","silu.c":"761834a28ff944b51add2577bd1fbdaa3b6ef6afb3760abc6007023d56702b59"},"ceilings":{"f32_flops":102855306155.24724},"run_id":"7dc5741c8fdae8c573a124ef"}');
CREATE TABLE series (
  id INTEGER PRIMARY KEY,
  workload TEXT NOT NULL,
  implementation TEXT NOT NULL,
  setup TEXT NOT NULL,
  branch TEXT NOT NULL,
  UNIQUE (workload, implementation, setup, branch));
INSERT INTO "series" VALUES(1,'b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74','kingpost','cd37c6fb016a6d56 -O2','');
INSERT INTO "series" VALUES(2,'b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74','silu.c','cd37c6fb016a6d56 -O2','');
INSERT INTO "series" VALUES(3,'d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b','kingpost','cd37c6fb016a6d56 -O2','');
INSERT INTO "series" VALUES(4,'d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b','silu.c','cd37c6fb016a6d56 -O2','');
INSERT INTO "series" VALUES(5,'6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449','kingpost','cd37c6fb016a6d56 -O2','');
INSERT INTO "series" VALUES(6,'6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449','silu.c','cd37c6fb016a6d56 -O2','');
CREATE INDEX revisions_by_commit ON revisions (commit_id, run);
CREATE INDEX revisions_by_branch ON revisions (branch, run);
CREATE INDEX results_by_series ON results (series, run, median_ns);
COMMIT;
