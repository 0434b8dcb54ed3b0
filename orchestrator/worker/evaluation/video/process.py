"""Render the GIFs in a subprocess, so that an OpenGL crash cannot lose the verdict."""

import os
import pickle
import subprocess
import sys

from orchestrator.worker.evaluation.video.scene import RenderRequest

HEADLESS_BACKENDS = ("egl", "osmesa")
INSTALL_HINT = "install Mesa's EGL (apt-get install libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri)"
STARTUP_TIMEOUT_SECONDS = 120
FRAME_TIMEOUT_SECONDS = 10


def render_in_subprocess(request: RenderRequest) -> str | None:
    """Try each OpenGL backend. Return None on success, or an error message with the fix."""
    configured = os.environ.get("MJLAB_QUEUE_GL", "").strip().lower()
    preferred = [] if configured in ("", "disable") else [configured]
    errors = []
    for backend in dict.fromkeys([*preferred, *HEADLESS_BACKENDS]):
        if (error := _run_renderer(request, backend)) is None:
            return None
        errors.append(f"{backend}: {error}")
    return f"no OpenGL backend works; {INSTALL_HINT} and run again ({'; '.join(errors)})"


def _run_renderer(request: RenderRequest, backend: str) -> str | None:
    frame_count = sum(len(clip.steps) for clips in request.gifs.values() for clip in clips)
    # MuJoCo derives PYOPENGL_PLATFORM from MUJOCO_GL, and rejects a conflicting value.
    inherited = {name: value for name, value in os.environ.items() if name != "PYOPENGL_PLATFORM"}
    try:
        result = subprocess.run(
            [sys.executable, "-P", "-m", "orchestrator.worker.evaluation.video.renderer"],
            input=pickle.dumps(request),
            env=inherited | {"MUJOCO_GL": backend},
            capture_output=True,
            timeout=STARTUP_TIMEOUT_SECONDS + FRAME_TIMEOUT_SECONDS * frame_count,
        )
    except subprocess.TimeoutExpired as error:
        return f"timed out after {error.timeout:g} s"
    if result.returncode == 0:
        return None
    stderr = result.stderr.decode(errors="replace").strip()
    print(f"[queue] rendering with {backend} failed:\n{stderr}")
    if result.returncode < 0 or not stderr:
        return f"exit status {result.returncode}"
    return stderr.splitlines()[-1][:100]
