import sys
from pathlib import Path

# As when run.py is the program.
sys.path.append(str(Path(__file__).parent))
