"""The statistics load SciPy's compiled functions alone, and leave SciPy whole for the app."""

import subprocess
import sys

import pytest

SAME_FUNCTIONS = """
import scipy.linalg.cython_lapack, scipy.special, scipy.stats
assert scipy.linalg.cython_lapack.__pyx_capi__ and scipy.linalg.det([[2.0]]) == 2
assert all(getattr(special, name) is getattr(scipy.special, name) for name in special.__all__)
assert abs(scipy.stats.beta.ppf(0.5, 2, 2) - 0.5) < 1e-12
"""
ALONE = """
import sys
from oloproof_projections.metrics import comparison, measuring
from oloproof_projections.stats import special
assert "scipy.special" not in sys.modules and "numpy.f2py" not in sys.modules
"""
AFTER_THE_APP = """
import scipy.special
from oloproof_projections.stats import special
"""
BESIDE_A_THREAD = """
import sys, threading
answers = []

def app():
    from scipy.special import logsumexp
    answers.append(logsumexp([0.0]))

thread = threading.Thread(target=app)

class StartsTheApp:
    def find_spec(self, name, path, target=None):
        if name == "scipy.special._ufuncs_cxx" and not thread.ident:
            thread.start()
            thread.join(0.1)

sys.meta_path.insert(0, StartsTheApp())
from oloproof_projections.stats import special
thread.join()
assert answers == [0.0]
"""


@pytest.mark.parametrize(
    "start", [ALONE, AFTER_THE_APP, BESIDE_A_THREAD], ids=["alone", "after", "beside"]
)
def test_they_are_scipys_own_whenever_the_app_imports_it(start):
    subprocess.run([sys.executable, "-c", start + SAME_FUNCTIONS], check=True, timeout=120)
