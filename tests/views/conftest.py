import sys
from pathlib import Path

# With importlib's import mode, a test's folder is not on the path, and so nor is sample_runs.
sys.path.insert(0, str(Path(__file__).parent))
