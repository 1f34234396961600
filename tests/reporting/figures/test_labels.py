from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np

from policybench.analysis.bootstrap import Estimate, EstimateBand
from policybench.analysis.study import BandedCurve
from policybench.reporting import style
from policybench.reporting.figures.curves import curve_figure
from policybench.reporting.figures.intervals import interval_figure


def test_figures_show_names_as_text(tmp_path):
    names = ["a_b & <i>50%$", "_$x^2$"]
    curve = BandedCurve(np.array([1.0, 2]), EstimateBand(*np.ones((3, 2))), np.ones((5, 2)))
    bars = {name: [Estimate(1, 0, 2)] for name in names}
    with style.theme(), mpl.rc_context({"svg.fonttype": "none"}):
        for figure in [
            curve_figure(dict.fromkeys(names, curve), style.styles(names), "", "", ""),
            interval_figure(bars, dict.fromkeys(names, "k"), [""], ""),
        ]:
            figure.savefig(tmp_path / "figure.svg")
            assert {*names} <= {*ElementTree.parse(tmp_path / "figure.svg").getroot().itertext()}
