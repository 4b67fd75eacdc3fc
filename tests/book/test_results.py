"""A figure is drawn again from the results that the site offers."""

import json
import zipfile

import pandas as pd
import pytest
from bs4 import BeautifulSoup

from hdattention.cli import main
from hdattention.jobs.archive import MANIFEST

pytestmark = pytest.mark.site


def test_a_figure_is_redrawn_from_the_sites_zip_with_nothing_computed(site, address, tmp_path):
    page = BeautifulSoup((site / "chapters/erm_asymptotics.html").read_bytes(), "html.parser")
    link = page.select_one("a[href$='.zip']")["href"].removeprefix("../")
    with zipfile.ZipFile(site / link) as archive:
        profile = json.loads(archive.read(MANIFEST))["profile"]
        offered = set(archive.namelist()) - {MANIFEST}
    assert any(name.startswith("runs/") for name in offered)

    store = tmp_path / "store"
    command = ["figures", "erm_asymptotics/learning_curves", "--profile", profile, "--format=csv"]
    assert (
        main([*command, f"--results={address}{link}", f"--store={store}", f"--out={tmp_path}"]) == 0
    )
    # Whatever is trained or solved leaves a record.
    assert {path.relative_to(store).as_posix() for path in store.glob("*/*.zip")} == offered
    name = "erm_asymptotics-learning_curves.csv"
    (in_the_book,) = site.glob(f"_downloads/*/{name}")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), pd.read_csv(in_the_book))
