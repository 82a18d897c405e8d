package auth_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A memnet connects every address to one handler, through pipes. It opens no socket.
type memnet struct {
	plain, secure *pipeListener
	transport     *http.Transport

	mu     sync.Mutex
	dialed []netip.Addr
	names  map[string][]string // successive DNS answers; the last repeats
}

func newMemnet(t *testing.T, h http.Handler, names map[string][]string) *memnet {
	m := &memnet{plain: newPipeListener(), secure: newPipeListener(), names: names}
	plain := &httptest.Server{Listener: m.plain, Config: &http.Server{Handler: h}}
	secure := &httptest.Server{Listener: m.secure, Config: &http.Server{Handler: h}}
	plain.Start()
	secure.StartTLS()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	// The test certificate is valid for example.com and its subdomains.
	tlsConfig := secure.Client().Transport.(*http.Transport).TLSClientConfig
	m.transport = &http.Transport{TLSClientConfig: tlsConfig, DialContext: m.dial, DisableKeepAlives: true}
	return m
}

func (m *memnet) lookup(host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	answers := m.names[host]
	if len(answers) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: host}
	}
	if len(answers) > 1 {
		m.names[host] = answers[1:]
	}
	var addrs []netip.Addr
	for text := range strings.FieldsSeq(answers[0]) {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs, nil
}

func (m *memnet) dial(_ context.Context, _, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	addrs, err := m.lookup(host)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	m.dialed = append(m.dialed, addrs[0])
	m.mu.Unlock()
	listener := m.plain
	if port == "443" {
		listener = m.secure
	}
	// A pipe has no buffer, so two TLS peers that say goodbye at once would block each other.
	client, near := net.Pipe()
	far, server := net.Pipe()
	go relay(near, far)
	go relay(far, near)
	listener.conns <- server
	return addressedConn{client, addrs[0]}, nil
}

func relay(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	to.Close()
}

func (m *memnet) reached(addr string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Contains(m.dialed, netip.MustParseAddr(addr))
}

type addressedConn struct {
	net.Conn
	remote netip.Addr
}

func (c addressedConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: c.remote.AsSlice()} }

type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipeListener() *pipeListener {
	return &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error   { l.once.Do(func() { close(l.closed) }); return nil }
func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
