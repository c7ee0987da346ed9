"""What a release refuses before it builds anything, and the chart that it packages."""

import re
import shutil

import pytest

from cluster.shell import SetupError, run
from dev import images, release
from dev.paths import CHART


def test_a_release_needs_a_registry():
    with pytest.raises(SetupError, match="REGISTRY="):
        release.release("")


def test_the_tag_must_be_the_trees_version():
    release.check_version(f"v{release.VERSION}")
    with pytest.raises(SetupError, match=r"The tag is v99\.0\.0"):
        release.check_version("v99.0.0")


@pytest.mark.parametrize("field", ["version", "appVersion"])
def test_the_chart_must_have_the_packages_version(field, tmp_path, monkeypatch):
    chart = shutil.copy(CHART / "Chart.yaml", tmp_path / "Chart.yaml")
    chart.write_text(re.sub(rf"(?m)^{field}: .*", f"{field}: 99.0.0", chart.read_text()))
    monkeypatch.setattr(release, "CHART", tmp_path)
    with pytest.raises(SetupError, match=rf"The {field} in Chart\.yaml is 99"):
        release.check_version("")


def test_the_packaged_chart_names_only_released_images_and_keeps_its_comments(tmp_path):
    tags = {image.name: f"1.0.0@sha256:{index:064}" for index, image in enumerate(images.PRODUCT)}
    chart = release.package_chart("registry.example/team", tags, tmp_path)
    rendered = run("helm", "template", chart, "--set=mcp.enabled=true,mcp.namespace=team")
    named = set(re.findall(r'[Ii]mage(?:"?: "|=)([^"]+)"', rendered))
    assert named == {f"registry.example/team/{name}:{tag}" for name, tag in tags.items()}
    assert "# One replica leads" in run("helm", "show", "values", chart)
