package session

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sandboxrun.dev/runner/internal/protocol"
)

func cell(code string) protocol.Request {
	request := python(code)
	request.Job.Source.Display = true
	return request
}

// shown lists each displayed thing's formats.
func shown(ending *protocol.Result) string {
	var bundles []string
	for _, bundle := range ending.Results {
		var formats []string
		for _, each := range bundle.Formats {
			formats = append(formats, each.Type+"="+string(each.Content))
		}
		bundles = append(bundles, strings.Join(formats, ","))
	}
	return strings.Join(bundles, " | ")
}

type cellCase struct {
	code, stdout, inStderr, value, shown string
	exitCode                             int
}

func checkCells(t *testing.T, client *testClient, cases []cellCase) {
	t.Helper()
	for _, row := range cases {
		got := client.open(cell(row.code)).finish()
		ending, stderr := got.answer.Result, string(got.stderr)
		isRight := string(got.stdout) == row.stdout && ending.Value == row.value && *ending.ExitCode == row.exitCode
		isRight = isRight && (row.shown == "" || shown(ending) == row.shown) && !ending.StateLost
		hasOurFrames := strings.Contains(stderr, "<kernel>") || strings.Contains(stderr, "IPython/") || strings.Contains(stderr, "base_events")
		if !isRight || !strings.Contains(stderr, row.inStderr) || (row.inStderr == "") != (stderr == "") || hasOurFrames {
			t.Errorf("%s\ngot %q, %q, value %q, exit %d, shown %q", row.code, got.stdout, stderr, ending.Value, *ending.ExitCode, shown(ending))
		}
	}
}

var plainCells = []cellCase{
	{code: "import asyncio\nawait asyncio.sleep(0, 7)", value: "7", shown: "text/plain=7"},
	{code: "task = asyncio.ensure_future(asyncio.sleep(0.01, 8)); await asyncio.sleep(0)"},
	{code: "await task", value: "8"},
	{code: "task = asyncio.create_task(asyncio.sleep(0, 5))\nawait task", value: "5"},
	{code: "asyncio.run(asyncio.sleep(0, 9))", value: "9"},
	{code: "await asyncio.sleep(0)\n1 / 0", inStderr: "line 2, in <module>\n    1 / 0\n", exitCode: 1},
	{code: "print('ran')\nreturn 1", inStderr: "    return 1\n", exitCode: 1},
	{code: "display(1); display('a'); 3", value: "3", shown: "text/plain=1 | text/plain='a' | text/plain=3"},
	{code: "'é;' ; # quiet"},
	{code: "\ufeff1 + 1\r\n", value: "2"},
	{code: "exit(3)", exitCode: 3},
	{code: "absent", inStderr: "NameError", exitCode: 1},
	{
		code:  "class A:\n def __repr__(self): return 'a'\n def _repr_html_(self): return '<b>'\n def _repr_json_(self): return [1]\nA()",
		value: "a", shown: "text/plain=a,text/html=<b>,application/json=[1]",
	},
	{code: "A", value: "<class '__main__.A'>", shown: "text/plain=<class '__main__.A'>"},
	{code: "A._repr_html_ = lambda _: 1 / 0\nA()", value: "a", inStderr: "ZeroDivisionError", shown: "text/plain=a,application/json=[1]"},
}

func TestCellsOnIPython(t *testing.T) {
	s := openSession(t)
	s.settings.Env = map[string]string{"HOME": t.TempDir()}
	client := connectClient(t, s)
	// IPython imports a module of this name.
	client.upload(protocol.Request{Path: "sub/../random.py"}, fileFrames("", []byte("raise SystemExit('mine')"))...)
	client.upload(protocol.Request{Path: "sub/fail.py"}, fileFrames("", []byte("1 / 0"))...)
	client.open(python("x = 6; _ = 'mine'; import os; os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')")).expectOutput("")
	checkCells(t, client, plainCells)
	checkCells(t, client, []cellCase{
		{code: "%matplotlib inline\n_", value: "'mine'"},
		{code: "del _\nx * 7", value: "42"},
		{code: "_ + 1", value: "43"},
		{code: "!echo {x} $x; echo apart >&2", stdout: "6 6\n", inStderr: "apart\n"},
		{code: "def f(y):\n  !echo {y}\nf(2)", stdout: "2\n"},
		{code: "names = !ls sub\nlist(names)", value: "['fail.py']"},
		{code: "%%capture kept\n!echo hidden\nprint(1)"},
		{code: "kept.stdout", value: `'hidden\n1\n'`},
		{code: "%%capture\nimport absent", inStderr: "No module named", exitCode: 1},
		{code: "display(A())", inStderr: "ZeroDivisionError"},
		{code: "%%bash\necho $((6 * 7))", stdout: "42\n"},
		{code: "%cd -q sub"},
		{code: "ls fail.py", stdout: "fail.py\n"},
		{code: "%run fail.py", inStderr: "ZeroDivisionError", exitCode: 1},
		{code: "%absent", inStderr: "%absent` not found", exitCode: 1},
		{code: "%load_ext autoreload\n%autoreload 2"},
		{
			code:  "from IPython.display import *\ndisplay(0); clear_output(); display(Markdown('# a'), display_id=1).update(2); display({'text/latex': 'b'}, raw=True)",
			shown: "text/plain=2 | text/latex=b",
		},
		{code: "for n in range(3): display(n); clear_output(wait=True)", shown: "text/plain=2"},
	})
	// A run that is no cell has the same variables, and starts in its own folder.
	client.open(python("import os; print(x, os.path.exists('sub')); display(1); exit(0)")).expectOutput("6 True\n1\n")
	ending := client.open(cell("for n in range(103): display(n)")).expectOutput("")
	if len(ending.Results) != 100 || ending.ResultsOmitted != 3 {
		t.Errorf("got %d results, and %d omitted", len(ending.Results), ending.ResultsOmitted)
	}
	formats := client.open(cell("HTML('x' * 2**21)")).expectOutput("").Results[0].Formats
	if len(formats) != 2 || formats[0].Omitted || !formats[1].Omitted {
		t.Errorf("got %s", protocol.Marshal(formats))
	}
}

func TestCellsWithoutIPython(t *testing.T) {
	client := connectClient(t, openSession(t))
	client.open(python("import sys; sys.modules['IPython'] = None")).expectOutput("")
	checkCells(t, client, append(plainCells, cellCase{code: "!ls", inStderr: "need IPython, which this image lacks", exitCode: 1}))
}

func TestAnInterruptedCellDoesNotGoOnInTheNext(t *testing.T) {
	client := connectClient(t, openSession(t))
	run := client.open(cell("import asyncio; gate = asyncio.Event(); print(flush=True); await gate.wait(); print('went on')"))
	run.awaitOutput()
	run.send(protocol.KindAbort, nil)
	if ending := run.finish().answer.Result; ending.Outcome != protocol.Cancelled || ending.StateLost {
		t.Errorf("got %s", protocol.Marshal(ending))
	}
	client.open(cell("gate.set(); await asyncio.sleep(0.01)")).expectOutput("")
}

func TestWhatARunDoesToItsStreamsEndsWithIt(t *testing.T) {
	client := connectClient(t, openSession(t))
	client.open(python("import io, logging, os, sys; logging.basicConfig(stream=sys.stdout, format='%(message)s')")).expectOutput("")
	for _, code := range []string{
		"sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
		"sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
		"sys.stdout = sys.stderr = sys.__stdout__ = io.StringIO()",
		"sys.stdout = open(1, 'w'); sys.stdin = open(0)",
		"sys.stdout.close(); sys.stderr.buffer.close(); sys.stdin.close()",
		"sys.stdout.reconfigure(encoding='ascii', newline='\\r\\n', write_through=False)",
		"sys.stdout.write = len",
		"del sys.stdout, sys.stderr, sys.stdin",
		"sys.stdin = io.StringIO('left'); sys.stdin = sys.__stdin__; sys.stdin.detach()",
		"os.close(0); os.close(1); os.close(2)",
		"os.dup2(os.open('/dev/null', os.O_WRONLY), 1); os.dup2(os.open('/etc/passwd', 0), 0)",
	} {
		for range 2 {
			client.open(python(code)).expectOutput("")
		}
		got := client.open(python("print('é' + sys.stdin.read()); logging.error('logged'); os.system('echo child'); 1 / 0")).finish()
		if string(got.stdout) != "é\nlogged\nchild\n" || !strings.Contains(string(got.stderr), "ZeroDivisionError") {
			t.Errorf("after %s: got %q and %q", code, got.stdout, got.stderr)
		}
	}
	client.open(python("sys.stdout = io.TextIOWrapper(sys.stdout.buffer); print('buffered')")).expectOutput("buffered\n")
}

func TestVariablesThatPythonReadsOnceApplyToTheirRunAlone(t *testing.T) {
	client, folder := connectClient(t, openSession(t)), t.TempDir()
	request := python("import sys, tempfile, time; print(time.localtime(0).tm_hour, tempfile.gettempdir() in sys.path)")
	plain := string(client.open(request).finish().stdout)
	request.Job.Env = map[string]string{"TZ": "XYZ-9:30", "TMPDIR": folder, "PYTHONPATH": folder}
	client.open(request).expectOutput("9 True\n")
	request.Job.Env = nil
	client.open(request).expectOutput(plain)
}

func TestAPackageThatIsInstalledLaterCanBeImported(t *testing.T) {
	// A virtual environment has no folder for the user's packages.
	base, err := exec.Command("python3", "-c", "import sys; print(sys._base_executable, end='')").Output()
	if err != nil && len(base) == 0 {
		t.Fatal(err)
	}
	s, home, elsewhere := openSession(t), t.TempDir(), t.TempDir()
	s.settings.Env = map[string]string{"HOME": home}
	s.settings.Languages["python"] = protocol.Language{Command: []string{string(base)}, FileName: "main.py", Stateful: true}
	if err := os.WriteFile(filepath.Join(elsewhere, "linked.py"), []byte("N = 2"), 0o644); err != nil {
		t.Fatal(err)
	}
	install := "import os, site; os.makedirs(site.USER_SITE); os.chdir(site.USER_SITE)\n" +
		"with open('late.py', 'w') as a, open('late.pth', 'w') as b: a.write('N = 1'); b.write('" + elsewhere + "')"
	client := connectClient(t, s)
	client.open(python(install)).expectOutput("")
	client.open(python("import late, linked; print(late.N, linked.N)")).expectOutput("1 2\n")
}
