"""What every pytest run needs, however it was started and whatever runs beside it."""

import os
import signal

# OpenMP's idle threads would spin, on a core that another test needs.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

# Under nohup, or in a script's background, these are ignored, and children would inherit that. They
# do not inherit a handler.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)
