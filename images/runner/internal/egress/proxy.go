package egress

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"time"

	"sandboxrun.dev/runner/internal/process"
)

const (
	// Resolvers give up after 5 s.
	lookupTimeout  = 4 * time.Second
	connectTimeout = time.Minute
)

var errRefused = errors.New("the proxy refused")

// Proxy is the way to SandboxRun's proxy.
type Proxy struct {
	Network, Address string
	// LoginLine is empty where the way itself adds the login.
	LoginLine string
}

// ProxyAt takes the value of HTTPS_PROXY.
func ProxyAt(address string) (Proxy, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" {
		return Proxy{}, errors.New("the proxy has no address")
	}
	password, _ := parsed.User.Password()
	login := base64.StdEncoding.EncodeToString([]byte(parsed.User.Username() + ":" + password))
	return Proxy{"tcp", parsed.Host, "Proxy-Authorization: Basic " + login + "\r\n"}, nil
}

type answer struct {
	net.Conn
	rest   *bufio.Reader
	header textproto.MIMEHeader
}

// ask sends a request, and reads the head of a good answer.
func (p Proxy) ask(method, target string, timeout time.Duration) (*answer, error) {
	deadline := time.Now().Add(timeout)
	connection, err := (&net.Dialer{Deadline: deadline}).Dial(p.Network, p.Address)
	if err != nil {
		return nil, err
	}
	_ = connection.SetDeadline(deadline)
	fmt.Fprintf(connection, "%s %s HTTP/1.1\r\n%s\r\n", method, target, p.LoginLine)
	reader := textproto.NewReader(bufio.NewReader(connection))
	status, _ := reader.ReadLine()
	header, err := reader.ReadMIMEHeader()
	switch {
	case strings.HasPrefix(status, "HTTP/1.1 403"):
		err = errRefused
	case !strings.HasPrefix(status, "HTTP/1.1 200"):
		err = fmt.Errorf("the proxy answered %q", status)
	}
	if err != nil {
		connection.Close()
		return nil, err
	}
	return &answer{connection, reader.R, header}, connection.SetDeadline(time.Time{})
}

// allowedPorts asks for a name's ports. With busy, it reports a port on which the runner cannot listen.
func (p Proxy) allowedPorts(name string, busy int) (ports []int, err error) {
	target := "/" + url.PathEscape(name)
	if busy != 0 {
		target += "?busy=" + strconv.Itoa(busy)
	}
	answered, err := p.ask("LOOKUP", target, lookupTimeout)
	if err != nil {
		return nil, err
	}
	defer answered.Close()
	for _, text := range strings.Fields(answered.header.Get("Ports")) {
		port, err := strconv.Atoi(text)
		if err != nil {
			return nil, err
		}
		ports = append(ports, port)
	}
	return ports, nil
}

// carry joins a client to a tunnel. A client whose tunnel is refused gets a reset, and not a clean end.
func (p Proxy) carry(client *net.TCPConn, name string, port int) {
	tunnel, err := p.ask("CONNECT", net.JoinHostPort(name, strconv.Itoa(port)), connectTimeout)
	if err != nil {
		process.Reset(client)
		return
	}
	defer tunnel.Close()
	process.Join(tunnel.Conn, tunnel.rest, client)
}
