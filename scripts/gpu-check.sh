#!/bin/sh
# Tests kingpost's kernels on a GPU, then verifies and times a small case of each, and then every
# suite. It needs no network, and installs nothing.
#
#   sh kingpost-gpu-check.run [--output FILE] [--seconds N] [--filter GLOB]... [FLAG]...
#
#   --output FILE  The results file (default: gpu-check.json). Those of --math fast, and the tests'
#                  output, go beside it
#   --seconds N    The limit for the whole run (default: 600)
#   --filter GLOB  Only the cases whose name matches, and no tests
#
# Other flags go to `kingpost bench`: --device 1, --against torch, --backend cpu.
# The exit status is 0 if every case ran and none failed, 1 if not, and 2 if it could not start.

# scripts/gpu-bundle fills in these two, and appends an archive of the programs and their libraries.
suites='@SUITES@'
mxfp4_spread='@MXFP4_SPREAD@'

set -uf
started=$(date +%s)
output=gpu-check.json
seconds=600
filters=
backend=cuda
device=0

refuse() {
  echo "gpu-check: $*" >&2
  exit 2
}

left=$#
while [ "$left" -gt 0 ]; do
  flag=$1
  shift
  left=$((left - 1))
  case $flag in
    -h | --help) exec sed -n '2,/^$/s/^# \{0,1\}//p;/^$/q' "$0" ;;
    --output=* | --seconds=* | --filter=* | --backend=* | --device=*) value=${flag#*=} ;;
    --output | --seconds | --filter | --backend | --device)
      [ "$left" -gt 0 ] || refuse "$flag needs a value"
      value=$1
      shift
      left=$((left - 1))
      ;;
    *)
      set -- "$@" "$flag"
      continue
      ;;
  esac
  case $flag in
    --output*) output=$value ;;
    --seconds*) seconds=$value ;;
    --backend*) backend=$value ;;
    --device*) device=$value ;;
    *) filters="$filters --filter=$value" ;;
  esac
done
case $seconds in '' | 0* | *[!0-9]*) refuse "--seconds takes a whole number above 0, not '$seconds'" ;; esac
fast_output=${output%.json}-fast.json
tests_output=${output%.json}-tests.txt

folder=$(mktemp -d) || exit 2
trap 'rm -rf "$folder"' EXIT
trap 'exit 130' INT TERM
last_line=$(sed -n '/^exit .*status"$/{=;q;}' "$0")
tail -n "+$((last_line + 1))" "$0" | tar -xzf - -C "$folder" || refuse "$0 is damaged"
kingpost=$folder/kingpost
# Of all that is bundled, this asks the most of the C library. An older system has its own.
"$kingpost" --version >/dev/null 2>&1 || rm -f "$folder/lib/libstdc++.so.6"
"$kingpost" --version >/dev/null ||
  refuse "the command does not start here. If $folder allows no programs, set TMPDIR"

"$kingpost" list relu --backend "$backend" --device "$device" >/dev/null || exit 2

# A step is a suite, or the small cases. Those that start with `fast` run with --math fast.
selection() {
  case $1 in
    families) echo "$folder/kernel-families.json $filters" ;;
    fast-families) echo "$folder/kernel-families.json --tag fast $filters" ;;
    fast) echo "kernelbench $filters" ;;
    mxfp4) echo "mxfp4 ${filters:-$mxfp4_spread}" ;;
    *) echo "$1 --preset all $filters" ;;
  esac
}

having_cases() {
  for step; do
    # shellcheck disable=SC2046
    if "$kingpost" list $(selection "$step") >/dev/null 2>&1; then echo "$step"; fi
  done
}

small=$(having_cases families fast-families)
# shellcheck disable=SC2086
large=$(having_cases $suites fast)
[ -n "$small$large" ] || refuse "no case matches$filters"

# A twentieth of the time is a margin. Before that, a command is told to stop, and then killed.
grace=$((seconds < 100 ? 2 : 10))
deadline=$((started + seconds - seconds / 20 - grace - 1))
status=0
begun=

# run_tests SECONDS GROUP: a fault on a GPU spoils its process, so each group has its own.
run_tests() {
  [ "$backend" = cuda ] || [ "$2" != 'Cuda*' ] || return 0
  echo "==> $2" | tee -a "$tests_output"
  KINGPOST_TEST_BACKEND=$backend KINGPOST_TEST_DEVICE=$device timeout --foreground --signal=KILL "$1" \
    "$folder/gpu_test" --gtest_filter="$2" >>"$tests_output" 2>&1
}

# run_suite SECONDS STEP FLAG...: results are saved after each case, so it can go on later.
run_suite() {
  limit=$1 step=$2 file=$output kind=exact
  shift 2
  case $step in fast*) file=$fast_output kind=fast ;; esac
  case $begun in *$kind*) resume=--resume ;; *) resume= ;; esac
  touch "$folder/stamp"
  # shellcheck disable=SC2046
  timeout --foreground --kill-after="$grace" "$limit" "$kingpost" bench $(selection "$step") \
    --backend "$backend" --device "$device" --math "$kind" --no-history --json "$file" $resume "$@"
  result=$?
  [ "$result" -ne 2 ] || exit 2
  # A file from an earlier run is replaced, never continued.
  if [ -n "$(find "$file" -newer "$folder/stamp" 2>/dev/null)" ]; then begun="$begun $kind"; fi
  return "$result"
}

# share_out ACTION PERCENT STEPS FLAG...: the steps get that much of the time that is left. Each may
# take two equal shares of it, since most need less. Those that run out are left in `pending`.
share_out() {
  action=$1 steps=$3 now=$(date +%s)
  end=$((now + (deadline - now) * $2 / 100))
  shift 3
  pending=
  count=$(echo "$steps" | wc -w)
  for each in $steps; do
    share=$(((end - $(date +%s)) * 2 / (count + 1)))
    count=$((count - 1))
    if [ "$share" -lt 1 ]; then (exit 124); else "$action" "$share" "$each" "$@"; fi
    case $? in
      0) ;;
      124 | 137) pending="$pending $each" ;;
      *) status=1 && echo "FAILED: $each" ;;
    esac
  done
}

late_tests=
if [ -z "$filters" ]; then
  : >"$tests_output" || exit 2
  share_out run_tests 40 "$(grep -v '^#' "$folder/test_groups.txt")"
  late_tests=$pending
fi
share_out run_suite 50 "$small" "$@"
share_out run_suite 100 "$pending $large" "$@"
share_out run_suite 100 "$pending" "$@"
pending=$late_tests$pending

echo
[ -n "$filters" ] || echo "The tests' output is in $tests_output."
case $begun in *exact*) echo "The results are in $output." ;; esac
case $begun in *fast*) echo "Those of --math fast are in $fast_output." ;; esac
if [ "$status" -ne 0 ]; then echo "Some tests or cases FAILED."; fi
if [ -n "$pending" ]; then
  echo "UNFINISHED within $seconds seconds:$pending."
  status=1
fi
echo "It took $(($(date +%s) - started)) seconds."
exit "$status"
