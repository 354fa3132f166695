from tests.support.pages import open_site


def test_the_installations_name_is_in_each_title_as_text(tmp_path):
    with open_site(tmp_path, name="<i>prod") as site:
        site.night()
        for path in ("/", "/history"):
            assert "<title>[&lt;i&gt;prod] " in site.get(path).html
