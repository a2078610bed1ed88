package machine

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// relay joins the connections that a machine makes to an address with that address on the host.
type relay struct {
	mu sync.Mutex
	// link is nil while the machine is disconnected. Its connections end with it.
	link       context.Context
	disconnect context.CancelFunc
}

func (r *relay) setConnected(connected bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case connected && r.link == nil:
		r.link, r.disconnect = context.WithCancel(context.Background())
	case !connected && r.link != nil:
		r.disconnect()
		r.link = nil
	}
}

func (r *relay) currentLink() context.Context {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.link
}

func (r *relay) isConnected() bool { return r.currentLink() != nil }

// serve returns when the listener is closed.
func (r *relay) serve(listener net.Listener) {
	for {
		inside, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = inside.Close() }()
			link := r.currentLink()
			if link == nil {
				return
			}
			if outside, err := (&net.Dialer{}).DialContext(link, "tcp", listener.Addr().String()); err == nil {
				defer context.AfterFunc(link, func() { _ = outside.Close() })()
				join(inside, outside)
			}
		}()
	}
}

// serveTunnel answers HTTP CONNECT requests for the nodes' kubelets, until the listener is closed.
func serveTunnel(listener net.Listener, dial func(node netip.Addr) (net.Conn, error)) {
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		address, _ := netip.ParseAddr(r.URL.Hostname()) // No node has the zero address.
		kubelet, err := dial(address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			_ = kubelet.Close()
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // If this fails, so does the copy.
		join(client, kubelet)
	})}
	_ = server.Serve(listener)
}

// join copies both ways until either connection ends, and closes both.
func join(a, b net.Conn) {
	forward := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go forward(a, b)
	forward(b, a)
}
