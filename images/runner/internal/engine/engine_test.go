package engine

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
)

// echoHead answers one connection with its name and the head of the request.
func echoHead(t *testing.T, name, network, address string) string {
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			head, _ := readHead(bufio.NewReader(client))
			_, _ = io.WriteString(client, name+" "+strings.Join(head, ""))
			client.Close()
		}
	}()
	return listener.Addr().String()
}

func TestTheRelayServesNeighboursAndPassesAllElseOn(t *testing.T) {
	uplink, neighbour := echoHead(t, "uplink", "unix", t.TempDir()+"/uplink"), echoHead(t, "neighbour", "tcp", "127.0.0.1:0")
	for request, want := range map[string]string{
		"GET http://ADDRESS/a?b HTTP/1.1\r\nProxy-Connection: x\r\nConnection: keep-alive\r\nA: b\r\n\r\n": "neighbour GET /a?b HTTP/1.1\r\nConnection: close\r\nA: b\r\n\r\n",
		"GET http://ADDRESS/ HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n":                "neighbour GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
		"CONNECT ADDRESS HTTP/1.1\r\n\r\nearly\n\n":                                                        "HTTP/1.1 200 OK\r\n\r\nneighbour early\n\n",
		"CONNECT name.example:443 HTTP/1.1\r\n\r\n":                                                        "uplink CONNECT name.example:443 HTTP/1.1\r\n\r\n",
		"nonsense\r\n\r\n": "uplink nonsense\r\n\r\n",
	} {
		listener, _ := net.Listen("tcp", "127.0.0.1:0")
		client, _ := net.Dial("tcp", listener.Addr().String())
		accepted, _ := listener.Accept()
		go relay(accepted, nil, uplink)
		_, _ = io.WriteString(client, strings.ReplaceAll(request, "ADDRESS", neighbour))
		if got, _ := io.ReadAll(client); string(got) != want {
			t.Errorf("%q: got %q", request, got)
		}
		client.Close()
		listener.Close()
	}
}

func TestAContainerKeepsItsOwnVariablesAndGetsARelayOnlyForANetworkOfItsOwn(t *testing.T) {
	for namespaces, hasHook := range map[string]bool{`{"type": "network"}`: true, `{"type": "network", "path": "/a"}`: false, `{"type": "pid"}`: false} {
		var spec object
		_ = json.Unmarshal([]byte(`{"process": {"env": ["HTTPS_PROXY="]}, "linux": {"namespaces": [`+namespaces+`]}}`), &spec)
		amendContainer(spec, true, true)
		env := part(spec, "process")["env"].([]any)
		if slices.Contains(env, any("HTTPS_PROXY="+RelayURL)) || !slices.Contains(env, any("http_proxy="+RelayURL)) || (spec["hooks"] != nil) != hasHook {
			t.Errorf("%s: got %v", namespaces, spec)
		}
	}
}
