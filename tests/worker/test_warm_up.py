import subprocess
import sys

CODE = """
import gc
from numba.core.dispatcher import Dispatcher
from lobewise.analysis import load_models, measure
from lobewise_worker.warm_up import warm_up
from tests.support.chests import DENSE, Chest

def loaded():
    kernels = [each for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    return {kernel.__name__ for kernel in kernels if kernel.overloads}

models = load_models(device="cpu")
warm_up(models)
warm = loaded()
found = Chest().ball((60, 0, 60), 12).ball((-60, 30, 20), 8, DENSE).add_noise(20).segmentation()
measure(found.image, found, models)
assert warm and loaded() == warm, loaded() - warm
"""


def test_measuring_a_study_loads_no_kernel_that_the_warm_up_has_not():
    subprocess.run([sys.executable, "-c", CODE], check=True)
