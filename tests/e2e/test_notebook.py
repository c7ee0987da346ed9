"""Cells, files, processes and tools in a session, each against what Jupyter or a shell would do."""

import io
import os
import struct
import zipfile

import pytest

from sandboxrun import Terminal
from tests.e2e.harness import Namespace

PLOT = "import matplotlib.pyplot as plt\n"


@pytest.fixture(scope="module")
def box():
    with (
        Namespace.temporary() as space,
        space.client() as client,
        client.session(language="dev", memory="1Gi", scratch="256Mi") as session,
    ):
        yield session


def cell(box, code, **options):
    result = box.run(code, display=True, **options)
    assert (result.reason, result.stderr) == ("Completed", ""), result.stderr
    return result


def output(result):
    assert (result.reason, result.stderr) == ("Completed", ""), result.stderr
    return result.stdout


def width_of(png):
    assert png.startswith(b"\x89PNG")
    return struct.unpack(">I", png[16:20])[0]


def wheel(name, version, files):
    saved, info = io.BytesIO(), f"{name}-{version}.dist-info"
    files |= {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name}-tool = {name}:main\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(saved, "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return f"{name}-{version}-py3-none-any.whl", saved.getvalue()


def test_what_pip_installs_is_imported_at_once_and_outranks_the_images(box):
    assert box.run("x = 1").ok
    # As in a workspace from an earlier image, the folder for packages is missing.
    output(box.exec("rm -r ~/.local/lib; mkdir /tmp/elsewhere; echo 'N = 3' > /tmp/elsewhere/linked.py"))
    wheels = [
        wheel("greet", "1.0", {"greet.py": "def main(): print('hello')", "greet.pth": "/tmp/elsewhere"}),
        wheel("mpmath", "99.0", {"mpmath.py": "MINE = True"}),
    ]
    for name, content in wheels:
        box.write(name, content)
    code = "%pip install -q --no-index *.whl\nimport greet, linked, mpmath\nlinked.N, mpmath.MINE"
    assert box.run(code, display=True).value == "(3, True)"
    assert output(box.exec("greet-tool; bash -lc greet-tool; sh -lc greet-tool")) == "hello\n" * 3
    output(box.exec("rm -r ~/.local/lib/*/*/mpmath*"))
    assert box.run("import sys; del sys.modules['mpmath']").ok


@pytest.mark.parametrize(
    "code",
    [
        PLOT + "figure, axes = plt.subplots(); axes.plot([1]); figure",
        PLOT + "figure, axes = plt.subplots(); axes.plot([1]); plt.show(); figure",
        PLOT + "figure, axes = plt.subplots(); axes.plot([1]); display(figure)",
        PLOT + "figure, axes = plt.subplots(); axes.plot([1]); figure.show()",
        "%matplotlib inline\nimport pandas\npandas.DataFrame({'a': [1, 2]}).plot()",
        "import matplotlib; matplotlib.use('Agg')\n" + PLOT + "plt.plot([1]); plt.savefig('/tmp/a.png');",
        "from PIL import Image\nImage.new('RGB', (9, 9))",
        "import IPython, PIL.Image; PIL.Image.new('RGB', (9, 9)).save('a.jpg'); IPython.display.Image('a.jpg')",
        # Noise does not compress, so this is far over the cap on bytes.
        "import os; from PIL import Image\nImage.frombytes('RGB', (900, 900), os.urandom(3 * 900 * 900))",
    ],
)
def test_a_cell_that_draws_gives_one_image(box, code):
    result = cell(box, code)
    (figure,) = result.figures
    assert width_of(figure) >= 9
    assert [each["image/png"] for each in result.results if "image/png" in each] == [figure]
    assert not cell(box, "pass").figures


def test_images_past_the_cap_are_counted(box):
    result = cell(box, "from PIL import Image\nfor _ in range(23): display(Image.new('L', (2, 2)))")
    assert (len(result.figures), len(result.results)) == (20, 20)
    assert "3 more results were left out" in result.message


def test_no_figure_outlives_its_cell(box):
    for ending in ("plt.show()", "", "1 / 0", "plt.gcf()"):
        assert not box.run(PLOT + f"plt.title(r'$\\oops$')\n{ending}", display=True).ok
        assert len(cell(box, "plt.plot([1]); plt.show()").figures) == 1
    # A run that is no cell keeps its figure for the next, and only `show` brings it into a cell.
    assert box.run("plt.plot([1])").ok
    assert len(cell(box, "plt.show()").figures) == 1
    assert box.run("plt.plot([1])").ok
    assert (cell(box, "1").figures, cell(box, "plt.get_fignums()").value) == ([], "[]")


def test_a_table_shows_all_its_columns(box):
    frame = "import pandas; frame = pandas.DataFrame({'a': ['a long name for a group'] * 3, 'b': [1e9 / 7, 2, 3]})\n"
    result = cell(box, frame + "frame.groupby('a').b.describe()")
    assert result.value.split("\n")[0].split() == ["count", "mean", "std", "min", "25%", "50%", "75%", "max"]
    assert "<th>75%</th>" in result.results[0]["text/html"]
    assert "..." not in cell(box, "print(pandas.DataFrame([range(40)]))").stdout
    assert "..." in box.run("print(pandas.DataFrame([range(40)]))").stdout


def test_the_libraries_for_analysis_work_together(box):
    code = """
import pandas, requests, sympy
from sklearn.linear_model import LinearRegression
frame = pandas.DataFrame({"x": [1, 2], "y": [3, 5]})
frame.to_excel("a.xlsx", index=False); pandas.read_excel("a.xlsx").to_parquet("a.parquet")
frame = pandas.read_parquet("a.parquet")
print(frame.to_markdown(index=False).split()[1], round(LinearRegression().fit(frame[["x"]], frame.y).coef_[0]))
sympy.sqrt(8)
"""
    result = cell(box, code)
    assert (result.stdout, result.value) == ("x 2\n", "2*sqrt(2)")
    assert r"\sqrt{2}" in result.results[0]["text/latex"]


def test_chinese_japanese_and_korean_text_has_its_characters(box):
    # matplotlib warns on stderr of each character that it lacks.
    draw = (
        PLOT + "plt.title('销售 うりあげ 판매', weight='bold'); plt.plot([1]); plt.savefig('/tmp/a.pdf'); plt.show()\n"
    )
    assert len(cell(box, f"{draw}import seaborn; seaborn.set_theme()\n{draw}").figures) == 2
    # Graphviz would draw a box with each character's number, so it is asked which font it embeds.
    assert "WenQuanYi" in output(box.exec("echo 'digraph { 销售 }' | dot -Tps:cairo | grep -a FontName"))


def test_time_zones_locales_and_the_hosts_name(box):
    hour = "import datetime; print(datetime.datetime.fromtimestamp(0).hour)"
    assert [output(box.run(hour, env=env)) for env in ({"TZ": "Asia/Tokyo"}, {})] == ["9\n", "0\n"]
    assert output(box.exec("date -d @0 +%H", env={"TZ": "US/Eastern"})) == "19\n"
    grouped = "import locale; locale.setlocale(locale.LC_ALL, 'en_US.UTF-8'); print(f'{1234:n}')"
    assert output(box.run(grouped, standalone=True)) == "1,234\n"
    assert output(box.exec("hostname; getent hosts sandbox | wc -l")) == "sandbox\n1\n"


def test_backspace_erases_a_whole_character(box):
    def keys():
        yield "aé\x7fb\n".encode()

    result = box.exec(["python", "-c", "print(ascii(input()))"], terminal=Terminal(), stdin=keys())
    assert result.stdout.endswith("'ab'\r\n")


def test_compiled_languages_and_javascript_find_the_workspaces_files(box):
    box.write("answer.h", "#define ANSWER 42\n")
    box.write("node_modules/answer/index.js", "module.exports = 42")
    programs = {
        "c": '#include <stdio.h>\n#include "answer.h"\nint main(int n, char **v) { printf("%d %s\\n", ANSWER, v[1]); }',
        "cpp": '#include <cstdio>\nint main(int, char **v) { std::printf("%d %s\\n", [] { return 42; }(), v[1]); }',
        "javascript": "console.log(require('answer'), process.argv[2])",
        "bash": 'words=(42 "$1"); echo "${words[@]}"',
    }
    for language, code in programs.items():
        assert output(box.run(code, language=language, args=["$(a) b"])) == "42 $(a) b\n", language
    broken = box.run("int main( {", language="c")
    assert (broken.reason, "main.c:1" in broken.stderr) == ("NonZeroExit", True)


def test_the_dev_image_has_the_tools_that_agents_call(box):
    tools = (
        "uv --version; npm --version; rg --version; jq --version; patch --version; unzip -v; ssh -V 2>&1; git version"
    )
    output(box.exec(["sh", "-ec", f"{tools}; uv venv -q /tmp/env; /opt/venv/bin/python -c 'import numpy'"]))
    # Node reserves far more addresses than the sandbox has memory, also as the kernel's child.
    assert cell(box, "!node -e 'new WebAssembly.Memory({initial: 1}); console.log(1)'").stdout == "1\n"


def test_files_keep_their_modes_times_and_links_both_ways(box, tmp_path):
    (source := tmp_path / "project").mkdir()
    (source / "private").mkdir(0o700)
    (source / "Makefile").write_text("out: in\n\ttouch out\n")
    for name, mode, seconds in (("out", 0o640, 2_000_000), ("in", 0o444, 1_000_000), ("private/key", 0o600, 5)):
        (source / name).touch()
        (source / name).chmod(mode)
        os.utime(source / name, (seconds, seconds))
    (source / "private/latest").symlink_to("../out")
    os.utime(source / "private", (7, 7))
    box.upload(source, "~/")
    assert "up to date" in output(box.exec("make", working_dir="~/project"))
    assert box.download("~/project", back := tmp_path / "back").skipped == []

    def described(root):
        return {path.relative_to(root): (path.lstat().st_mode, path.lstat().st_mtime_ns) for path in root.rglob("*")}

    assert described(back) == described(source)
    assert os.readlink(back / "private/latest") == "../out"
    box.write("~/.foo", "1")
    assert output(box.exec("cat $HOME/.foo; test ! -e '~'")) == "1"


def test_a_single_cell_has_magics_and_its_results_in_the_status(common):
    code = "!echo ran\nimport IPython as i, PIL.Image as p; display(i.display.JSON({'a': 1}), p.new('L', (2, 2))); 42"
    result = common.client().run(code, display=True)
    first, second, third = result.resource["status"]["results"]
    assert (result.stdout, first["data"]["application/json"], second["figure"]) == ("ran\n", '{"a": 1}', "figure-1.png")
    assert (third, result.results[0]["application/json"]) == ({"data": {"text/plain": "42"}}, {"a": 1})
    assert width_of(result.results[1]["image/png"]) == 2


def test_a_files_extension_picks_its_language(common, tmp_path):
    (tmp_path / "a.cpp").write_text('#include <cstdio>\nint main() { std::puts("built"); }')
    assert common.cli_output("run", tmp_path / "a.cpp") == b"built\n"
