import pytest

pytestmark = pytest.mark.site


@pytest.mark.parametrize("origin", ["file", "server"])
def test_the_link_saves_the_notebook_and_leaves_the_page(site, address, browser, origin):
    chapter = f"{f'{site.as_uri()}/' if origin == 'file' else address}chapters/model.html"
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(chapter)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the notebook").click()
        assert download.value.suggested_filename == "model.ipynb" and page.url == chapter
        saved = download.value.path().read_bytes()
    assert saved == (site / "_sources" / "chapters" / "model.ipynb").read_bytes()
