"""compile_in_chromium.py FOLDER: compiles each shader there with Chromium's compiler.

wgpu accepts some shaders that the WGSL specification forbids, and that compiler does not.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

SKIPPED = 77
PAGE = """<script>
(async () => {
  const errors = {};
  try {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    for (const [name, code] of Object.entries(SHADERS)) {
      device.pushErrorScope("validation");
      const info = await device.createShaderModule({code}).getCompilationInfo();
      await device.popErrorScope();
      const lines = info.messages.map(each => `${each.lineNum}: ${each.message}`);
      if (info.messages.some(each => each.type == "error")) errors[name] = lines.join("\\n");
    }
  } catch (error) {
    errors.browser = String(error);
  }
  console.log(`verdict ${JSON.stringify(errors)} ends`);
})();
</script>"""
CONTROL = """@compute @workgroup_size(2) fn main(@builtin(local_invocation_index) i: u32) {
  if i == 0 { return; }
  workgroupBarrier();
}"""


def errors_of(shaders, scratch):
    page = scratch / "page.html"
    page.write_text(PAGE.replace("SHADERS", json.dumps(shaders).replace("</", "<\\/")))
    command = [
        *("chromium", "--headless", "--no-sandbox", "--enable-logging=stderr"),
        *("--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *(f"--user-data-dir={scratch}/profile", page.as_uri()),
    ]
    with subprocess.Popen(
        ["timeout", "600", *command], stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as browser:
        try:
            for line in browser.stderr:
                if found := re.search(r"verdict (.*) ends", line):
                    return json.loads(found[1])
        finally:
            os.killpg(browser.pid, signal.SIGKILL)
    sys.exit("Chromium ended without a verdict.")


def main():
    if not shutil.which("chromium"):
        print("Chromium is not installed.")
        return SKIPPED
    shaders = {str(path): path.read_text() for path in Path(sys.argv[1]).glob("*.wgsl")}
    assert shaders, "there are no shaders"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        errors = errors_of(shaders | {"control": CONTROL}, Path(scratch))
    assert "uniform" in errors.pop("control", ""), f"a wrong shader was accepted: {errors}"
    for name, message in errors.items():
        print(f"{name}:{message}")
    print(f"{len(shaders) - len(errors)} of {len(shaders)} shaders conform.")
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
