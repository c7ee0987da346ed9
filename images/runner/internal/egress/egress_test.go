package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"sandboxrun.dev/runner/internal/process"
)

func listen(t *testing.T, address string) (net.Listener, int) {
	listener, err := net.Listen("tcp4", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, listener.Addr().(*net.TCPAddr).Port
}

// newTable has a proxy that allows *.test on one port. Its tunnels send their target, but for gone.test's.
func newTable(t *testing.T, port int) (*Table, chan string) {
	listener, _ := listen(t, "127.0.0.1:0")
	reports := make(chan string, 10)
	go process.ServeEach(listener, 10, func(client net.Conn) {
		head, _ := bufio.NewReader(client).ReadString('\n')
		switch words := strings.Fields(head); {
		case strings.Contains(words[1], "?"):
			reports <- words[1]
		case words[0] == "LOOKUP" && strings.HasSuffix(words[1], ".test"):
			fmt.Fprintf(client, "HTTP/1.1 200 OK\r\nPorts: %d\r\n\r\n", port)
		case words[0] == "CONNECT" && !strings.HasPrefix(words[1], "gone."):
			fmt.Fprintf(client, "HTTP/1.1 200 OK\r\n\r\n%s", words[1])
		default:
			fmt.Fprint(client, "HTTP/1.1 403 No\r\n\r\n")
		}
	})
	table := &Table{Proxy: Proxy{Network: "tcp", Address: listener.Addr().String()}}
	t.Cleanup(func() {
		for _, each := range table.hosts {
			if listener := each.listeners[port]; listener != nil {
				listener.Close()
			}
		}
	})
	return table, reports
}

func freePort(t *testing.T) int {
	listener, port := listen(t, "127.0.0.1:0")
	listener.Close()
	return port
}

func fetch(resolver *net.Resolver, host string, port int) (string, error) {
	connection, err := (&net.Dialer{Resolver: resolver}).Dial("tcp", fmt.Sprint(host, ":", port))
	if err != nil {
		return "", err
	}
	defer connection.Close()
	text, err := io.ReadAll(connection)
	return string(text), err
}

func TestAClientReachesEachAllowedNameAndNoOther(t *testing.T) {
	port := freePort(t)
	table, _ := newTable(t, port)
	address := fmt.Sprint("127.0.0.1:", port)
	if err := ServeDNS(address, table.Answer); err != nil {
		t.Fatal(err)
	}
	resolver := &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return net.Dial("udp", address) }}
	for _, name := range []string{"one.test", "TWO.test", "one.test"} {
		if got, err := fetch(resolver, name+".", port); got != fmt.Sprint(strings.ToLower(name), ":", port) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	var failure *net.DNSError
	if _, err := fetch(resolver, "other.invalid.", port); !errors.As(err, &failure) || !failure.IsNotFound {
		t.Errorf("an unlisted name gave %v", err)
	}
	if _, err := fetch(resolver, "gone.test.", port); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a refused tunnel gave %v", err)
	}
}

func TestTheTableIsBoundedAndAnOldAddressReachesNobody(t *testing.T) {
	port := freePort(t)
	table, _ := newTable(t, port)
	used, _ := table.lookUp("used.test")
	old, _ := table.lookUp("old.test")
	for number := range maxListeners {
		if _, err := table.lookUp(fmt.Sprint(number, ".test")); err != nil {
			t.Fatal(err)
		}
		if number%100 == 0 {
			_, _ = fetch(nil, used.String(), port)
		}
	}
	if _, err := fetch(nil, old.String(), port); !errors.Is(err, syscall.ECONNREFUSED) || len(table.hosts) != maxListeners {
		t.Errorf("got %v, with %d names", err, len(table.hosts))
	}
	if got, _ := fetch(nil, used.String(), port); !strings.HasPrefix(got, "used.test") {
		t.Errorf("an address in use gave %q", got)
	}
}

func TestATakenPortIsReportedOnceAndServedWhenItIsFree(t *testing.T) {
	own, port := listen(t, "127.77.0.1:0")
	table, reports := newTable(t, port)
	for range 2 {
		_, _ = table.lookUp("one.test")
	}
	if len(reports) != 1 || <-reports != fmt.Sprint("/one.test?busy=", port) {
		t.Error("want one report")
	}
	own.Close()
	address, _ := table.lookUp("one.test")
	if got, err := fetch(nil, address.String(), port); !strings.HasPrefix(got, "one.test") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestADamagedQueryGetsNoAddressOfAnUnlistedName(t *testing.T) {
	table, _ := newTable(t, freePort(t))
	query := []byte("id\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x05a\r\n b\x07invalid\x00\x00\x01\x00\x01")
	random := rand.New(rand.NewSource(1))
	for range 2000 {
		damaged := append([]byte(nil), query[:len(query)-random.Intn(2)*random.Intn(len(query))]...)
		damaged[random.Intn(len(damaged))] = byte(random.Intn(256))
		if got := table.Answer(damaged); got != nil && (got[7] != 0 || len(got) > len(damaged)) {
			t.Fatalf("%q gave %q", damaged, got)
		}
	}
	if table.newest != (netip.Addr{}) {
		t.Error("an address was given out")
	}
}
