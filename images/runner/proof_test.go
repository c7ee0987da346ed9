package main

import (
	"net"
	"testing"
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
	expect := func(service net.Listener, want networkProof) {
		t.Helper()
		if got := probeNetwork(service.Addr().String(), deniedPort); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect(allowed, networkOpen)
	denied.Close()
	expect(allowed, networkProven)
	expect(impostor, networkUnreachable)
	allowed.Close()
	expect(allowed, networkUnreachable)
}
