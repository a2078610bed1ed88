package operator

import (
	"context"
	"errors"
	"net"
	"time"
)

// dial connects to the API server with client-go's timeouts. Closing the connection discards what has not been delivered.
//
// By default the kernel goes on retransmitting that after the process has exited. The writes of a
// leader that was cut off would then arrive when the network heals, while another replica leads.
func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext(ctx, network, address)
	if tcp, ok := conn.(*net.TCPConn); ok {
		if err := tcp.SetLinger(0); err != nil {
			return nil, errors.Join(err, tcp.Close())
		}
	}
	return conn, err
}
