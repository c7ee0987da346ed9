package netproof

import (
	"net"
	"testing"

	"sandboxrun.dev/runner/internal/protocol"
)

func listen(t *testing.T) (net.Listener, uint16) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener, uint16(listener.Addr().(*net.TCPAddr).Port)
}

func TestTheProofNeedsOnePortOpenAndTheOtherShut(t *testing.T) {
	allowed, _ := listen(t)
	denied, deniedPort := listen(t)
	impostor, _ := listen(t)
	go greetForever(allowed)
	go func() {
		if connection, err := impostor.Accept(); err == nil {
			connection.Close()
		}
	}()
	expect := func(service net.Listener, want protocol.NetworkProof) {
		t.Helper()
		if got := probeNetwork(service.Addr().String(), deniedPort); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect(allowed, protocol.NetworkOpen)
	denied.Close()
	expect(allowed, protocol.NetworkProven)
	expect(impostor, protocol.NetworkUnreachable)
	allowed.Close()
	expect(allowed, protocol.NetworkUnreachable)
}
