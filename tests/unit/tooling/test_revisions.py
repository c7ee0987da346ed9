from types import SimpleNamespace

import pytest

from cluster.shell import SetupError
from dev import images
from dev.revisions import Revision

LOCAL = SimpleNamespace(local=True)


def test_a_revision_describes_the_images_that_its_own_code_would_build():
    def recipe(image):
        return image.reference(), image.build_arguments(SimpleNamespace(bases=lambda _: {}))

    assert list(map(recipe, Revision.working_tree(LOCAL).product_images)) == list(map(recipe, images.PRODUCT))


@pytest.mark.parametrize("name", ["no-such-commit", "--help"])
def test_what_is_no_commit_is_refused_by_name(name):
    with pytest.raises(SetupError, match=f"{name} is not a commit"):
        Revision.of_commit(name, LOCAL)
