"""The report's wording of the overestimation study follows the data."""

from policybench.reporting.page import Page
from policybench.theory.overestimation import read_study
from policybench.theory.sections.overestimation import add_overestimation


def test_the_findings_follow_the_data(tmp_path, runs):
    page = Page("test")
    add_overestimation(page, read_study(runs))
    html = page.write(tmp_path / "out").read_text().replace("&#39;", "'")
    # The seeds are 1 apart, so the margin is t(2) / √3 = 2.48.
    assert "ddpg overestimates: +10.0 [+7.5, +12.5]. Its bias is above td3's" in html
    assert "td3 underestimates: −5.0 [−7.5, −2.5]." in html
    assert "below td3's, which is the opposite of what is expected" in html
    assert "paired by seed, the difference is −15.0" in html
    assert "last evaluation, ddpg overestimates. Its critic is too high in 3 of 3 seeds" in html
    assert "last evaluation, td3 underestimates. Its critic is too high in 0 of 3 seeds" in html
