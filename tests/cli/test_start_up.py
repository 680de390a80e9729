import subprocess
import sys

SCRIPT = """
import gc, sys
from lobewise_cli.start_up import MONAI_EXTRAS, quick_imports

with quick_imports(monai=True):
    import lobewise.analysis, lobewise.outputs
assert not sys.modules.keys() & MONAI_EXTRAS
assert gc.isenabled()
import scipy.stats
"""


def test_the_pipeline_loads_without_what_only_fitting_needs():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
