package egress

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strings"
)

const (
	// ResolverAddress is where a sandbox's resolv.conf points.
	ResolverAddress = "127.0.0.1:53"
	headerBytes     = 12
	maxNameBytes    = 255
	maxQueries      = 32
	typeA           = 1

	noError, formatError, serverFailure, noSuchName = 0, 1, 2, 3
)

// ServeDNS answers the queries that reach an address, in the background.
func ServeDNS(address string, answer func(query []byte) []byte) error {
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	go func() {
		slots := make(chan struct{}, maxQueries)
		for {
			query := make([]byte, 1232)
			length, asker, err := socket.ReadFrom(query)
			if err != nil {
				return
			}
			slots <- struct{}{}
			go func() {
				if reply := answer(query[:length]); reply != nil {
					_, _ = socket.WriteTo(reply, asker)
				}
				<-slots
			}()
		}
	}()
	return nil
}

// HasFailed is true for a reply that is missing or carries an error code.
func HasFailed(reply []byte) bool { return len(reply) < headerBytes || reply[3]&0x0f != noError }

// Answer returns the reply to a DNS message, or nil for one that is no query. Only IPv4 addresses are given out, and
// every other type has no records.
func (t *Table) Answer(query []byte) []byte {
	if len(query) < headerBytes || query[2]&0x80 != 0 {
		return nil
	}
	name, kind, end := parseQuestion(query)
	switch {
	case end == 0:
		return reply(query[:headerBytes], formatError, netip.Addr{})
	case kind != typeA:
		return reply(query[:end], noError, netip.Addr{})
	}
	address, err := t.lookUp(name)
	switch {
	case err == errRefused:
		return reply(query[:end], noSuchName, address)
	case err != nil:
		return reply(query[:end], serverFailure, address)
	}
	return reply(query[:end], noError, address)
}

// parseQuestion reads the one question of a standard query. end is 0 if there is none.
func parseQuestion(query []byte) (name string, kind uint16, end int) {
	if isStandard := query[2]&0x78 == 0; !isStandard || binary.BigEndian.Uint16(query[4:]) != 1 {
		return "", 0, 0
	}
	var labels []string
	for at := headerBytes; at < min(len(query), headerBytes+maxNameBytes); {
		length := int(query[at])
		if at++; length == 0 && at+4 <= len(query) {
			return strings.Join(labels, "."), binary.BigEndian.Uint16(query[at:]), at + 4
		}
		if length == 0 || length > 63 || at+length > len(query) {
			break
		}
		labels, at = append(labels, string(query[at:at+length])), at+length
	}
	return "", 0, 0
}

// reply repeats a header and its question. An address has a lifetime of 0, so that clients see edits of the allow-list.
func reply(question []byte, code byte, address netip.Addr) []byte {
	const isReply, wantsRecursion, hasRecursion = 0x80, 0x01, 0x80
	message := append([]byte(nil), question...)
	message[2], message[3] = isReply|question[2]&wantsRecursion, hasRecursion|code
	clear(message[4:headerBytes])
	if len(question) > headerBytes {
		message[5] = 1
	}
	if address.IsValid() {
		message[7] = 1
		message = append(message, 0xc0, headerBytes, 0, typeA, 0, 1, 0, 0, 0, 0, 0, 4)
		message = append(message, address.AsSlice()...)
	}
	return message
}
