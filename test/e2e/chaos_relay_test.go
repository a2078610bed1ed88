package e2e

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
)

// relay is the network between one replica and the API server. While it is cut, nothing passes and neither side is told.
//
// It keeps to what TCP does. What was sent meanwhile arrives once the network heals, even if the
// sender has exited, since its kernel goes on retransmitting. Only a reset discards it.
type relay struct {
	// kubeconfig leads through the relay.
	kubeconfig string

	mu sync.Mutex
	// healed is closed unless the network is cut.
	healed chan struct{}
	// open counts the connections that the replica has not closed, and orphaned
	// the bytes that it left to be retransmitted on those that it has.
	open, orphaned int
}

// startRelay leads to the sandbox's API server, with the credentials of a kubeconfig.
func (w *world) startRelay(kubeconfig string) *relay {
	listener, err := new(net.ListenConfig).Listen(w.ctx, "tcp", "127.0.0.1:0")
	w.must(err)
	context.AfterFunc(w.ctx, func() { _ = listener.Close() })
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	r := &relay{kubeconfig: w.Path("relay-" + port + ".kubeconfig"), healed: make(chan struct{})}
	r.heal()
	config, err := clientcmd.LoadFromFile(kubeconfig)
	w.must(err)
	for _, cluster := range config.Clusters {
		cluster.Server = "https://" + listener.Addr().String()
	}
	w.must(clientcmd.WriteToFile(*config, r.kubeconfig))
	w.background("a relay", func(ctx context.Context) error {
		for {
			replica, err := listener.Accept()
			if err != nil {
				return err
			}
			go r.serve(ctx, replica, strings.TrimPrefix(w.Config.Host, "https://"))
		}
	})
	return r
}

func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.healed, r.orphaned = make(chan struct{}), 0
}

func (r *relay) heal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.healed)
}

func (r *relay) count(open, orphaned int) (nowOpen, nowOrphaned int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open, r.orphaned = r.open+open, r.orphaned+orphaned
	return r.open, r.orphaned
}

// whenHealed returns a channel that is closed once the network works.
func (r *relay) whenHealed() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.healed
}

func (r *relay) serve(ctx context.Context, replica net.Conn, address string) {
	defer replica.Close()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		r.forward(ctx, server, replica, func(int) {})
		_ = replica.Close()
	}()
	r.count(1, 0)
	r.forward(ctx, replica, server, func(waiting int) { r.count(-1, waiting) })
}

// forward copies one direction. When the sender has closed, ended is told how many bytes still wait for the network.
func (r *relay) forward(ctx context.Context, from, to net.Conn, ended func(waiting int)) {
	// Reading goes on while the network is cut, to learn how the sender closes.
	chunks, last := make(chan []byte), error(nil)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, 32<<10); last == nil; {
			var n int
			if n, last = from.Read(buffer); n > 0 {
				chunks <- append([]byte(nil), buffer[:n]...)
			}
		}
	}()
	var waiting []byte
	for incoming := chunks; ; {
		var healed <-chan struct{}
		if len(waiting) > 0 || incoming == nil {
			healed = r.whenHealed()
		}
		select {
		case chunk, open := <-incoming:
			if waiting = append(waiting, chunk...); !open {
				if incoming = nil; !errors.Is(last, io.EOF) {
					waiting = nil
				}
				ended(len(waiting))
			}
		case <-healed:
			_, _ = to.Write(waiting) // The other direction sees a failure too, and closes both.
			if waiting = nil; incoming == nil {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}
