package operator

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// ErrDryRun is the answer to whatever would change something during a dry run.
var ErrDryRun = errors.New("a dry run only reads")

// ReadOnly returns a transport to an API server that sends nothing but reads, whatever the credentials allow.
func ReadOnly(next http.RoundTripper) http.RoundTripper {
	return promhttp.RoundTripperFunc(func(request *http.Request) (*http.Response, error) {
		// An upgrade, as for exec, is a GET that opens a channel both ways.
		if request.Method == http.MethodGet && request.Header.Get("Upgrade") == "" {
			return next.RoundTrip(request)
		}
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, fmt.Errorf("%w, so the request was not sent", ErrDryRun)
	})
}
