#!/usr/bin/env bash
# The baseline for the queue: mjlab's train in a loop, with marker files.
# Usage: loop.sh JOBS [JOBS...], one file for each pass. A line has a name, a task and flags,
# separated by tabs.
train='
import importlib, pathlib, sys
from mjlab.scripts.train import main
sys.path.append("tasks")
for task_file in pathlib.Path("tasks").glob("*.py"):
    importlib.import_module(task_file.stem)
main()'
mkdir -p markers
for jobs in "$@"; do
  while IFS=$'\t' read -ra job; do
    name=${job[0]}
    [ -e "markers/$name.done" ] && continue
    "$PYTHON" -P -c "$train" "${job[@]:1}" --log-root "train/$name" --agent.logger tensorboard \
      </dev/null >>"$name.log" 2>&1 && touch "markers/$name.done"
  done <"$jobs"
done
exit 0
