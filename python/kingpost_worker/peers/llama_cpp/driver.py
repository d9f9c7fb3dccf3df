"""llama.cpp's library, through driver.cpp.

It is loaded before NumPy, so that it gets the C++ and OpenMP libraries that it was built with.
"""

import re
from ctypes import CDLL, c_bool, c_char_p, c_int, c_void_p
from pathlib import Path

# Results, then arguments.
_FUNCTIONS = {
    "start": (c_char_p,),
    "version": (c_char_p,),
    "has_blas": (c_bool,),
    "load": (c_void_p, c_char_p),
    "unload": (None, c_void_p),
    "open": (c_void_p, c_void_p, c_int, c_int, c_int, c_bool, c_bool, c_int),
    "close": (None, c_void_p),
    "feed": (c_int, c_void_p, c_void_p, c_int, c_int, c_void_p, c_int),
}
# From the widest, as llama.cpp and Linux name them.
_INSTRUCTION_SETS = {"AVX512": "avx512f", "AVX2": "avx2", "SSE3": "pni", "NEON": "asimd"}


def load_driver(path: str) -> tuple[CDLL, str]:
    """Gives the library, and a version that says what it was compiled for."""
    driver = CDLL(path)
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(driver, f"driver_{name}")
        function.restype, function.argtypes = result, arguments
    features = re.findall(r"(\w+) = 1", driver.driver_start().decode())
    flags = Path("/proc/cpuinfo").read_text().split()
    built = next((name for name in _INSTRUCTION_SETS if name in features), "no vectors")
    best = next((name for name, flag in _INSTRUCTION_SETS.items() if flag in flags), built)
    advice = "" if built == best else f", not {best}: see `make native-llama-cpp`"
    return driver, f"(ggml {driver.driver_version().decode()}, built for {built}{advice})"
