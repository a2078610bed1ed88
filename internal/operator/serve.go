package operator

import (
	"net"
	"net/http"
	"net/http/pprof"
	"strconv"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/manager"
	librarymetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/joiner-autoscaler/joiner/internal/metrics"
)

// address is where a port is served, or "0", which to the manager means nowhere.
func (s *Settings) address(port uint16) string {
	if port == 0 {
		return "0"
	}
	return net.JoinHostPort(s.BindAddress, strconv.Itoa(int(port)))
}

// serveMetrics serves our series beside those of the libraries, which the manager's own server cannot do.
func serveMetrics(mgr manager.Manager, settings *Settings, series *metrics.Metrics) error {
	if settings.MetricsPort == 0 {
		return nil
	}
	handler, err := series.Handler(librarymetrics.Registry, settings.DryRun)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/metrics", handler)
	if settings.EnableProfiling {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return mgr.Add(&manager.Server{
		Name:            "metrics",
		Server:          &http.Server{Addr: settings.address(settings.MetricsPort), Handler: mux, ReadHeaderTimeout: 30 * time.Second},
		ShutdownTimeout: new(5 * time.Second),
	})
}
