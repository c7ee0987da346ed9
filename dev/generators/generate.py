"""Writes the files that are derived from the models and the chart, or checks that they are current."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from cluster.shell import SetupError
from dev import install, typescript
from dev.generators import compatibility, reference
from dev.generators.crds import build_crd
from dev.generators.dashboard import build_dashboard
from dev.generators.values_schema import build_values_schema
from dev.paths import CHART, ROOT
from sandboxrun.api.kinds import KINDS

NOTICE = "# Written by `make generate`. Do not edit.\n"
VALUES_SCHEMA = CHART / "values.schema.json"


class PlainDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _files() -> Iterator[tuple[Path, str]]:
    yield compatibility.RELEASED, compatibility.record()
    crds = {kind: yaml.dump(build_crd(kind), Dumper=PlainDumper, sort_keys=False, width=120) for kind in KINDS}
    for kind, crd in crds.items():
        yield ROOT / "crds" / f"{kind.plural}.yaml", NOTICE + crd
        manual = ROOT / "docs" / f"{kind.name.lower()}.md"
        yield manual, manual.read_text().partition(reference.MARKER)[0] + reference.field_reference(kind)
    # The CRDs go among the templates, because Helm never upgrades what is in a chart's crds/ folder.
    yield CHART / "templates/crds.yaml", NOTICE + "---\n".join(crds.values())
    yield typescript.SCHEMA, typescript.schema()
    yield CHART / "monitoring/dashboard.json", build_dashboard()
    # The schema is written before install.yaml, as Helm checks the values against it when rendering.
    yield VALUES_SCHEMA, build_values_schema()
    yield CHART / "install.yaml", NOTICE + install.render({})


def generate(*, check: bool) -> None:
    stale = []
    for path, text in _files():
        if not path.exists() or path.read_text() != text:
            stale.append(str(path.relative_to(ROOT)))
            if not check:
                path.write_text(text)
            elif path == VALUES_SCHEMA:
                break  # Helm would refuse a new value, and not say that the schema is stale.
    if stale and check:
        raise SetupError(f"Out of date: {', '.join(stale)}. Run `make generate`.")
