import os
from pathlib import Path

from hypothesis import HealthCheck, settings

# oneDNN's kernels differ from TensorFlow's own in corners, and its own are the reference.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# OpenVINO then sends no telemetry.
os.environ["CI"] = "true"
# The graph and its types are checked after each pass.
os.environ.setdefault("TENSORFERRY_VERIFY", "1")
# The Python package runs from its sources, with the executable of this checkout.
os.environ.setdefault("TENSORFERRY", str(Path(__file__).parents[2] / "build/tensorferry"))

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
