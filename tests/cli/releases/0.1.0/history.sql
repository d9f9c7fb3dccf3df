PRAGMA application_id = 1263554387;
PRAGMA user_version = 2;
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
INSERT INTO "results" VALUES(1,1,1,'suite','layer/M=1','kingpost','passed',431,'{"suite":"suite","case":"layer/M=1","implementation":"kingpost","role":"ours","backend":"cpu","status":"passed","flops":4160,"bytes":8576,"median_ns":431,"interval_ns":[406,457],"samples":3,"roofline_fraction":0.0549084625775189,"roofline_limit":"read","calls_per_sample":43,"cold":false,"guarded":true,"timer":"steady clock","device":"AMD EPYC","version":"0.1.0","check_method":"f64, every element","relative_error":1.4062079023458268e-07,"worst_share":0.1465277437387255,"peak_bytes":13029376,"setup_ns":3387063,"workload":"b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74","samples_ns":[440.0,431.0,420.0]}','[{"suite":"suite","case":"layer/M=1","subject":"kingpost","baseline":"onnxruntime","speedup":8.800074306779514,"interval":[7.979242043963336,9.705346369763133],"verdict":"faster","resolution":0.11384506735839663,"rounds":3,"remeasured":false,"gates":false}]');
INSERT INTO "results" VALUES(2,1,2,'suite','layer/M=1','onnxruntime','passed',3777,'{"suite":"suite","case":"layer/M=1","implementation":"onnxruntime","role":"peer","backend":"cpu","status":"passed","flops":4160,"bytes":8576,"median_ns":3777,"interval_ns":[3365,4239],"samples":3,"roofline_fraction":0.006265699595157703,"roofline_limit":"read","calls_per_sample":43,"cold":false,"guarded":true,"timer":"steady clock","device":"AMD EPYC","version":"1.24.2","route":"graph","check_method":"f64, every element","relative_error":1.4062079023458268e-07,"worst_share":0.1465277437387255,"peak_bytes":85262336,"setup_ns":6351875,"workload":"b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74","samples_ns":[3777.0,3867.0,3536.0]}','[]');
INSERT INTO "results" VALUES(3,1,3,'suite','layer/M=1','silu.c','incorrect_numerical',NULL,'{"suite":"suite","case":"layer/M=1","implementation":"silu.c","role":"kernel","backend":"cpu","status":"incorrect_numerical","flops":4160,"bytes":8576,"message":"y: 64 of 64 elements are wrong (everywhere). The worst is at [0,0]: got -0.278452635, wanted 0 within 0","device":"AMD EPYC","check_method":"f64, every element","relative_error":1.2207823464457659,"worst_share":null,"workload":"b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74"}','[]');
INSERT INTO "results" VALUES(4,1,4,'suite','layer/M=20','kingpost','passed',1844,'{"suite":"suite","case":"layer/M=20","implementation":"kingpost","role":"ours","backend":"cpu","status":"passed","flops":83200,"bytes":15872,"median_ns":1844,"interval_ns":[1765,1926],"samples":3,"roofline_fraction":0.21980539152674003,"roofline_limit":"compute","calls_per_sample":43,"cold":false,"guarded":true,"timer":"steady clock","device":"AMD EPYC","version":"0.1.0","check_method":"f64, every element","relative_error":1.0140764025319552e-07,"worst_share":0.18169646408502085,"peak_bytes":13189120,"setup_ns":675868,"workload":"d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b","samples_ns":[1853.0,1794.0,1844.0]}','[{"suite":"suite","case":"layer/M=20","subject":"kingpost","baseline":"onnxruntime","speedup":2.508692405540013,"interval":[2.3891510353503533,2.634215038100859],"verdict":"faster","resolution":0.0604834505520228,"rounds":3,"remeasured":false,"gates":false}]');
INSERT INTO "results" VALUES(5,1,5,'suite','layer/M=20','onnxruntime','passed',4579,'{"suite":"suite","case":"layer/M=20","implementation":"onnxruntime","role":"peer","backend":"cpu","status":"passed","flops":83200,"bytes":15872,"median_ns":4579,"interval_ns":[4478,4682],"samples":3,"roofline_fraction":0.08851739287514929,"roofline_limit":"compute","calls_per_sample":43,"cold":false,"guarded":true,"timer":"steady clock","device":"AMD EPYC","version":"1.24.2","route":"graph","check_method":"f64, every element","relative_error":1.0140764025319552e-07,"worst_share":0.18169646408502085,"peak_bytes":83542016,"setup_ns":1490245,"workload":"d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b","samples_ns":[4638.0,4559.0,4579.0]}','[]');
INSERT INTO "results" VALUES(6,1,6,'suite','layer/M=20','silu.c','incorrect_numerical',NULL,'{"suite":"suite","case":"layer/M=20","implementation":"silu.c","role":"kernel","backend":"cpu","status":"incorrect_numerical","flops":83200,"bytes":15872,"message":"y: 1280 of 1280 elements are wrong (everywhere). The worst is at [0,0]: got -0.278452635, wanted 0 within 0","device":"AMD EPYC","check_method":"f64, every element","relative_error":1.1161760578893978,"worst_share":null,"workload":"d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b"}','[]');
INSERT INTO "results" VALUES(7,1,7,'suite','gate','kingpost','passed',271,'{"suite":"suite","case":"gate","implementation":"kingpost","role":"ours","backend":"cpu","status":"passed","flops":150,"bytes":600,"median_ns":271,"interval_ns":[257,285],"samples":3,"roofline_fraction":0.005395479527786649,"roofline_limit":"copy","calls_per_sample":43,"cold":false,"guarded":true,"timer":"steady clock","device":"AMD EPYC","version":"0.1.0","check_method":"f64, every element","relative_error":0.0017745882233036342,"worst_share":0.9274543550140755,"peak_bytes":12423168,"setup_ns":429867,"workload":"6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449","samples_ns":[271.0,270.0,280.0]}','[{"suite":"suite","case":"gate","subject":"kingpost","baseline":"onnxruntime","speedup":17.33611445298357,"interval":[16.618270637043803,18.084966293484822],"verdict":"faster","resolution":0.05357637598964696,"rounds":3,"remeasured":false,"gates":false}]');
INSERT INTO "results" VALUES(8,1,8,'suite','gate','onnxruntime','passed',4579,'{"suite":"suite","case":"gate","implementation":"onnxruntime","role":"peer","backend":"cpu","status":"passed","flops":150,"bytes":600,"median_ns":4579,"interval_ns":[4468,4693],"samples":3,"roofline_fraction":0.0003193218938698803,"roofline_limit":"copy","calls_per_sample":43,"cold":false,"guarded":true,"timer":"steady clock","device":"AMD EPYC","version":"1.24.2","route":"widened graph","check_method":"f64, every element","relative_error":0.0017745882233036342,"worst_share":0.9274543550140755,"peak_bytes":85590016,"setup_ns":1255987,"workload":"6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449","samples_ns":[4579.0,4658.0,4579.0]}','[]');
INSERT INTO "results" VALUES(9,1,9,'suite','gate','silu.c','unsupported',NULL,'{"suite":"suite","case":"gate","implementation":"silu.c","role":"kernel","backend":"cpu","status":"unsupported","flops":150,"bytes":600,"message":"needs f32","device":"AMD EPYC","workload":"6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449"}','[]');
CREATE TABLE revisions (
  run INTEGER NOT NULL REFERENCES runs,
  implementation TEXT NOT NULL,
  commit_id TEXT NOT NULL,
  branch TEXT NOT NULL,
  dirty INTEGER NOT NULL,
  code TEXT NOT NULL,
  PRIMARY KEY (run, implementation)) WITHOUT ROWID;
INSERT INTO "revisions" VALUES(1,'kingpost','','',0,'672bb3155fa84fc24bdac7e7bb5361ac35de9ebe24a85f7d326ee0ddbc218ff9');
INSERT INTO "revisions" VALUES(1,'onnxruntime','','',0,'576d1c00a18a53b17dd46e0b62887a9bd0880db686e9cded060717d303069f16');
INSERT INTO "revisions" VALUES(1,'silu.c','','',0,'6d99f561955f57f1e66d4b771c9dcf6d8e25d9b442e1ad3a37b9595e08e85b3b');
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
INSERT INTO "runs" VALUES(1,'c0275b236a3fd13eb4ef703b','2026-12-25T19:02:05Z','cd37c6fb016a6d56','8063e0e1e6f7b79d','','',0,'{"schema":1,"started":"2026-12-25T19:02:05Z","complete":true,"environment":{"cpu":"AMD EPYC","isa":"avx2","threads":2,"backend":"cpu","device":"AMD EPYC","cache_bytes":{"l1":32768,"l2":524288,"l3":33554432},"os":"Linux 7.3.0-fc-v793 x86_64","version":"0.1.0"},"protocol":{"command":"bench","cold":false,"seed":0,"timeout_seconds":null,"memory_limit_bytes":null,"budget_seconds":0.002,"threshold_percent":2.0,"against":["onnxruntime"],"kernels":["silu.c"],"baseline":"","kernel_flags":"","runners":[],"math":"exact"},"identities":{"kingpost":"672bb3155fa84fc24bdac7e7bb5361ac35de9ebe24a85f7d326ee0ddbc218ff9","onnxruntime":"576d1c00a18a53b17dd46e0b62887a9bd0880db686e9cded060717d303069f16","silu.c":"6d99f561955f57f1e66d4b771c9dcf6d8e25d9b442e1ad3a37b9595e08e85b3b"},"ceilings":{"f32_flops":205509795312.79886},"run_id":"c0275b236a3fd13eb4ef703b"}');
CREATE TABLE series (
  id INTEGER PRIMARY KEY,
  workload TEXT NOT NULL,
  implementation TEXT NOT NULL,
  setup TEXT NOT NULL,
  branch TEXT NOT NULL,
  UNIQUE (workload, implementation, setup, branch));
INSERT INTO "series" VALUES(1,'b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74','kingpost','cd37c6fb016a6d56','');
INSERT INTO "series" VALUES(2,'b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74','onnxruntime','cd37c6fb016a6d56','');
INSERT INTO "series" VALUES(3,'b68beccd38c91f2404535ce6b95fd4019cc81a8334cdd917e16d3c5fb9a7ae74','silu.c','cd37c6fb016a6d56','');
INSERT INTO "series" VALUES(4,'d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b','kingpost','cd37c6fb016a6d56','');
INSERT INTO "series" VALUES(5,'d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b','onnxruntime','cd37c6fb016a6d56','');
INSERT INTO "series" VALUES(6,'d1f3a3034e359eb895e991e0a22bfb486929d138f2d43b42c79c579db58ffd8b','silu.c','cd37c6fb016a6d56','');
INSERT INTO "series" VALUES(7,'6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449','kingpost','cd37c6fb016a6d56','');
INSERT INTO "series" VALUES(8,'6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449','onnxruntime','cd37c6fb016a6d56','');
INSERT INTO "series" VALUES(9,'6d2d01dfab53101eaec4ff0bd5acd56b3a48931dcb27d4843e7ed3300beff449','silu.c','cd37c6fb016a6d56','');
CREATE INDEX revisions_by_commit ON revisions (commit_id, run);
CREATE INDEX revisions_by_branch ON revisions (branch, run);
CREATE INDEX results_by_series ON results (series, run, median_ns);
COMMIT;
