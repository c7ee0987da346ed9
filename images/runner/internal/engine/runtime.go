package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"sandboxrun.dev/runner/internal/files"
	"sandboxrun.dev/runner/internal/seccomp"
)

// The names under which the engine starts the runner.
const RuntimeName, FirewallName = "runc", "iptables"

// In /dev the mount leaves no empty file in the layers of a build.
const trustFileInContainers = "/dev/sandboxrun-ca.pem"

type object = map[string]any

// proxyVariables lead to the relay, which has the same address in every network namespace.
func proxyVariables(trustFile string) map[string]string {
	variables := map[string]string{"NODE_USE_ENV_PROXY": "1", "NO_PROXY": "localhost,127.0.0.1,::1", "no_proxy": "localhost,127.0.0.1,::1"}
	for _, name := range ProxyVariables {
		variables[name] = RelayURL
	}
	for name := range strings.FieldsSeq("SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS") {
		variables[name] = trustFile
	}
	return variables
}

// WrapRuntime stands in for runc. It amends what a container or an exec is to be, and then becomes the real runc. So
// every client of the engine gets the same, and nothing of ours is stored in an image.
func WrapRuntime(arguments []string) error {
	_, absent := os.Stat(files.TrustFile)
	for index, argument := range arguments[:max(len(arguments)-1, 0)] {
		var err error
		switch next := arguments[index+1]; {
		case argument == "--bundle":
			err = editJSON(filepath.Join(next, "config.json"), func(spec object) { amendContainer(spec, absent == nil, canEnterPIDNamespaces()) })
		case argument == "--process" && absent == nil:
			err = editJSON(next, addVariables)
		}
		if err != nil {
			return err
		}
	}
	env := os.Environ()
	os.Setenv("PATH", strings.ReplaceAll(os.Getenv("PATH"), programsFolder+":", ""))
	program, err := exec.LookPath(RuntimeName)
	if err != nil {
		return err
	}
	return syscall.Exec(program, append([]string{program}, arguments...), env)
}

func editJSON(file string, change func(object)) error {
	text, err := os.ReadFile(file)
	var document object
	if decoder := json.NewDecoder(bytes.NewReader(text)); err == nil {
		// A float cannot hold the largest limits.
		decoder.UseNumber()
		err = decoder.Decode(&document)
	}
	if err == nil {
		change(document)
		text, err = json.Marshal(document)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o600)
}

func part(parent object, key string) object {
	if _, found := parent[key].(object); !found {
		parent[key] = object{}
	}
	return parent[key].(object)
}

func addTo(parent object, key string, item any) {
	list, _ := parent[key].([]any)
	parent[key] = append(list, item)
}

// canEnterPIDNamespaces is false of an older gVisor. With a namespace of its own, a container there could run neither
// `docker exec` nor a health check.
func canEnterPIDNamespaces() bool {
	own, err := os.Open("/proc/self/ns/pid")
	if err != nil {
		return false
	}
	defer own.Close()
	entered := make(chan bool)
	go func() {
		// A thread that ends with the trial: under gVisor it could start no thread afterwards, not even as runc.
		runtime.LockOSThread()
		_, _, errno := syscall.RawSyscall(seccomp.SysSetns, own.Fd(), syscall.CLONE_NEWPID, 0)
		entered <- errno == 0
	}()
	return <-entered
}

func amendContainer(spec object, hasProxy, keepsPIDNamespace bool) {
	if hasProxy {
		addVariables(part(spec, "process"))
		addTo(spec, "mounts", object{"destination": trustFileInContainers, "source": files.TrustFile, "type": "bind", "options": []string{"bind", "ro"}})
	}
	namespaces, _ := part(spec, "linux")["namespaces"].([]any)
	if !keepsPIDNamespace {
		namespaces = slices.DeleteFunc(namespaces, func(each any) bool {
			namespace, _ := each.(object)
			return namespace["type"] == "pid"
		})
		part(spec, "linux")["namespaces"] = namespaces
	}
	for _, each := range namespaces {
		// A container that joins a network namespace finds a relay there.
		if namespace, _ := each.(object); namespace["type"] == "network" && namespace["path"] == nil {
			addTo(part(spec, "hooks"), "prestart", object{"path": programsFolder + "/" + RuntimeName, "args": []string{"runner", "join"}})
		}
	}
}

// addVariables leaves those that the container sets itself.
func addVariables(process object) {
	own, _ := process["env"].([]any)
	ours := proxyVariables(trustFileInContainers)
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		if !slices.ContainsFunc(own, func(entry any) bool { return strings.HasPrefix(fmt.Sprint(entry), name+"=") }) {
			addTo(process, "env", name+"="+ours[name])
		}
	}
}

// NoteResolver stands in for iptables, which gVisor lacks. Docker calls it in a container's network namespace, to lead
// port 53 to its own resolver. The container's relay does that instead.
func NoteResolver(arguments []string) error {
	target := slices.Index(arguments, "--to-destination") + 1
	if target == 0 || target == len(arguments) || !slices.Contains(arguments, "udp") {
		return nil
	}
	file, err := resolverFile()
	return errors.Join(err, os.WriteFile(file, []byte(arguments[target]), 0o644))
}

// resolverFile has the address of Docker's resolver in this network namespace.
func resolverFile() (string, error) {
	namespace, err := os.Readlink("/proc/self/ns/net")
	return filepath.Join(stateFolder, namespace), err
}
