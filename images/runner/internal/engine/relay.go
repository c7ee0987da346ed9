package engine

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"sandboxrun.dev/runner/internal/egress"
	"sandboxrun.dev/runner/internal/process"
	"sandboxrun.dev/runner/internal/seccomp"
)

const (
	// A port that no server is known to use, since the relay takes it in every container.
	relayAddress = "127.0.0.1:31280"
	RelayURL     = "http://" + relayAddress
	// UplinkSocket leads to the process that can reach the proxy.
	UplinkSocket    = stateFolder + "/uplink"
	dockersResolver = "127.0.0.11:53"
	maxConnections  = 512
	maxHeadBytes    = 64 << 10
)

var Uplink = egress.Proxy{Network: "unix", Address: UplinkSocket}

var ProxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"}

// StartRelay is the HTTP proxy of this network namespace. It serves the engine's own networks itself, since NO_PROXY
// cannot name services that are yet to start, and passes all else on.
func StartRelay(resolver *net.Resolver) error {
	listener, err := net.Listen("tcp", relayAddress)
	if err == nil {
		go process.ServeEach(listener, maxConnections, func(client net.Conn) { relay(client, resolver, UplinkSocket) })
	}
	return err
}

func relay(client net.Conn, resolver *net.Resolver, uplink string) {
	reader := bufio.NewReader(client)
	head, err := readHead(reader)
	if err != nil {
		return
	}
	network, address := "unix", uplink
	method, target := requestTarget(head[0])
	if neighbour, found := findNeighbour(target, resolver); found {
		network, address = "tcp", neighbour
	}
	server, err := net.DialTimeout(network, address, 30*time.Second)
	if err != nil {
		fmt.Fprintf(client, "HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\n%v\n", err)
		return
	}
	defer server.Close()
	switch {
	case network == "unix":
		_, _ = io.WriteString(server, strings.Join(head, ""))
	case method == "CONNECT":
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	default:
		_, _ = io.WriteString(server, directHead(method, target, head))
	}
	process.Join(client, reader, server)
}

// readHead returns the lines of a request's head, with their line ends and the empty one.
func readHead(reader *bufio.Reader) (lines []string, err error) {
	line := ""
	for size := 0; size < maxHeadBytes; {
		part, err := reader.ReadSlice('\n')
		if line, size = line+string(part), size+len(part); err == bufio.ErrBufferFull {
			continue
		} else if err != nil {
			return nil, err
		}
		if lines = append(lines, line); strings.TrimSpace(line) == "" {
			return lines, nil
		}
		line = ""
	}
	return nil, errors.New("the request's head is too long")
}

// requestTarget gives an empty URL for a line that the proxy should refuse.
func requestTarget(line string) (method string, target *url.URL) {
	method, rest, _ := strings.Cut(line, " ")
	text, _, _ := strings.Cut(rest, " ")
	if method == "CONNECT" {
		text = "//" + text
	}
	if target, err := url.Parse(text); err == nil {
		return method, target
	}
	return method, &url.URL{}
}

// findNeighbour returns the target's address if that is on one of this namespace's own networks.
func findNeighbour(target *url.URL, resolver *net.Resolver) (string, bool) {
	address, err := netip.ParseAddr(target.Hostname())
	if err != nil && resolver != nil {
		soon, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if found, _ := resolver.LookupNetIP(soon, "ip4", target.Hostname()+"."); len(found) > 0 {
			address = found[0].Unmap()
		}
	}
	if !address.IsValid() {
		return "", false
	}
	port := target.Port()
	if port == "" {
		port = "80"
	}
	networks, _ := net.InterfaceAddrs()
	return net.JoinHostPort(address.String(), port), slices.ContainsFunc(networks, func(each net.Addr) bool {
		return each.(*net.IPNet).Contains(address.AsSlice())
	})
}

// directHead is the request as a server wants it. The connection ends with it, as the next may be for another host.
func directHead(method string, target *url.URL, head []string) string {
	lines := []string{fmt.Sprintf("%s %s%s", method, target.RequestURI(), head[0][strings.LastIndexByte(head[0], ' '):])}
	isNamed := func(prefix string) func(string) bool {
		return func(line string) bool { return strings.HasPrefix(strings.ToLower(line), prefix) }
	}
	fields := slices.DeleteFunc(slices.Clone(head[1:]), isNamed("proxy-"))
	if !slices.ContainsFunc(fields, isNamed("upgrade:")) {
		lines, fields = append(lines, "Connection: close\r\n"), slices.DeleteFunc(fields, isNamed("connection:"))
	}
	return strings.Join(append(lines, fields...), "")
}

// Join is a hook of runc's. It starts a relay in a new container's network namespace, and returns once that listens.
func Join([]string) error {
	var container struct{ PID int }
	if err := json.NewDecoder(os.Stdin).Decode(&container); err != nil {
		return err
	}
	runtime.LockOSThread()
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", container.PID))
	if err != nil {
		return err
	}
	if _, _, errno := syscall.RawSyscall(seccomp.SysSetns, namespace.Fd(), syscall.CLONE_NEWNET, 0); errno != 0 {
		return fmt.Errorf("entering the container's network: %w", errno)
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	attributes := &syscall.ProcAttr{Files: []uintptr{writer.Fd(), writer.Fd(), writer.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true}}
	if _, err := syscall.ForkExec(programsFolder+"/"+RuntimeName, []string{"runner", "relay", strconv.Itoa(container.PID)}, attributes); err != nil {
		return err
	}
	writer.Close()
	if failure, _ := io.ReadAll(reader); len(failure) > 0 {
		return errors.New(string(failure))
	}
	return nil
}

// ServeContainer is a container's relay. It closes its streams once it listens, and ends with the container.
func ServeContainer(arguments []string) error {
	pid, err := strconv.Atoi(strings.Join(arguments, ""))
	if err != nil {
		return err
	}
	resolver, err := serveNames()
	if err == nil {
		err = StartRelay(resolver)
	}
	if err != nil {
		return err
	}
	mounts, err := mountNamespace(pid)
	if err != nil {
		return err
	}
	process.CloseAll([]uintptr{0, 1, 2})
	for syscall.Kill(pid, 0) == nil {
		time.Sleep(500 * time.Millisecond)
	}
	// Without a PID namespace, nothing ends what the container has left running, and a build would wait for that.
	for _, each := range process.List() {
		if theirs, _ := mountNamespace(each.PID); theirs == mounts {
			_ = syscall.Kill(each.PID, syscall.SIGKILL)
		}
	}
	return nil
}

func mountNamespace(pid int) (string, error) { return os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", pid)) }

// serveNames answers a container's queries. Docker's resolver, which knows the other containers, is asked first and is
// returned. On the default network there is none.
func serveNames() (*net.Resolver, error) {
	file, _ := resolverFile()
	address, err := os.ReadFile(file)
	if err != nil {
		return nil, egress.Start(Uplink)
	}
	_ = os.Remove(file)
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("udp", string(address)) }
	outside := &egress.Table{Proxy: Uplink}
	return &net.Resolver{PreferGo: true, Dial: dial}, egress.ServeDNS(dockersResolver, func(query []byte) []byte {
		if server, err := dial(nil, "", ""); err == nil {
			defer server.Close()
			_ = server.SetDeadline(time.Now().Add(2 * time.Second))
			_, _ = server.Write(query)
			reply := make([]byte, 4096)
			if length, _ := server.Read(reply); !egress.HasFailed(reply[:length]) {
				return reply[:length]
			}
		}
		return outside.Answer(query)
	})
}
