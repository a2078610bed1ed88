package state

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	expiring "k8s.io/apimachinery/pkg/util/cache"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// redialPeriod is short, since a refused connection costs the API server nothing.
	redialPeriod = time.Second
	// refusedPeriod is how often a dispensable kind is asked for again.
	refusedPeriod = 10 * time.Second
	storePoll     = 5 * time.Millisecond
	// brokenAfter is how long a kind goes without a watch before that is reported.
	brokenAfter = 10 * time.Second
)

// watchGate has the informers of one cache. Each blocks the reads of its kind while its watch is broken.
//
// After the API server restarts, client-go takes up to a minute to watch each kind again, and meanwhile serves what it last
// saw. Writes work at once, so a loop would terminate a node whose pods it cannot see, or spend a budget that the last leader spent.
type watchGate struct {
	mu        sync.Mutex
	informers []*gatedInformer
	// resumed counts the times that a gatedInformer has caught up.
	resumed atomic.Int64
	// outdated holds the IDs of the reconciles that have waited too long for one.
	outdated *expiring.Expiring
}

// gatedInformer is an informer, and the source that it reads.
type gatedInformer struct {
	toolscache.SharedIndexInformer
	gate   *watchGate
	kind   string
	source toolscache.ListerWatcherWithContext

	// dispensable says that the API server's refusal of the kind is no outage. It sets refused, and reads then do not wait.
	dispensable bool
	refused     atomic.Bool
	// behind is nil while the watch works. Only the reflector's calls and its one watchProxy write it, never both at once.
	behind atomic.Pointer[outage]
	// listed is the version of a listing that no watch has followed yet. Only the reflector's calls touch it, one at a time.
	listed string
}

// outage is a time without a watch.
type outage struct {
	since time.Time
	// err is the last failure of a list or watch, if there has been one.
	err error
}

// options returns a cache's options with its informers wrapped in gatedInformers.
func (gate *watchGate) options(options cache.Options, scheme *runtime.Scheme) cache.Options {
	newInformer := options.NewInformer
	if newInformer == nil {
		newInformer = toolscache.NewSharedIndexInformer
	}
	options.NewInformer = func(
		source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers,
	) toolscache.SharedIndexInformer {
		// The cache has looked the kind up already, so this cannot fail.
		gvk, _ := apiutil.GVKForObject(kind, scheme)
		i := &gatedInformer{gate: gate, kind: gvk.Kind, dispensable: isDRA(gvk), source: toolscache.ToListerWatcherWithContext(source)}
		i.SharedIndexInformer = newInformer(&toolscache.ListWatch{ListWithContextFunc: i.list, WatchFuncWithContext: i.watch},
			kind, resync, indexers)
		gate.mu.Lock()
		defer gate.mu.Unlock()
		gate.informers = append(gate.informers, i)
		return i
	}
	return options
}

// listedOrFailing reports whether every kind has been listed once, or has been failing for some time.
func (gate *watchGate) listedOrFailing(length time.Duration) bool {
	gate.mu.Lock()
	defer gate.mu.Unlock()
	return !slices.ContainsFunc(gate.informers, func(i *gatedInformer) bool {
		down := i.behind.Load()
		return !i.refused.Load() && !i.SharedIndexInformer.HasSynced() && (down == nil || time.Since(down.since) < length)
	})
}

func (gate *watchGate) anyRefused() bool {
	gate.mu.Lock()
	defer gate.mu.Unlock()
	return slices.ContainsFunc(gate.informers, func(i *gatedInformer) bool { return i.refused.Load() })
}

// BrokenWatches returns, by kind, why its objects have not been kept up to date for longer than a watch takes to be renewed.
func (c *Client) BrokenWatches() map[string]error {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	broken := map[string]error{}
	for _, i := range c.gate.informers {
		if down := i.behind.Load(); down != nil && time.Since(down.since) >= brokenAfter && !i.refused.Load() {
			broken[i.kind] = cmp.Or(down.err, errors.New("the watch ended, and the API server has yet to serve another"))
		}
	}
	return broken
}

// HasSynced is what the cache waits for before each read.
func (i *gatedInformer) HasSynced() bool {
	return i.refused.Load() || i.behind.Load() == nil && i.SharedIndexInformer.HasSynced()
}

func (i *gatedInformer) setBehind(err error) {
	since := time.Now()
	if earlier := i.behind.Load(); earlier != nil {
		since, err = earlier.since, cmp.Or(err, earlier.err)
	}
	i.behind.Store(&outage{since, err})
}

func (i *gatedInformer) setCurrent() {
	if i.behind.Load() != nil {
		// The count comes first, so that a read which stops waiting sees it.
		i.gate.resumed.Add(1)
		i.behind.Store(nil)
	}
	i.refused.Store(false)
}

func (i *gatedInformer) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	list, err := redial(ctx, func() (runtime.Object, error) {
		return untilAllowed(ctx, i, func() (runtime.Object, error) { return i.source.ListWithContext(ctx, options) })
	})
	if err != nil {
		return nil, i.failed(err)
	}
	if !i.SharedIndexInformer.HasSynced() && i.behind.Load() != nil {
		// A server that refuses to stream the first listing sends it in pages, for minutes in a large cluster. That is no outage.
		i.behind.Store(&outage{since: time.Now()})
	}
	i.listed, err = meta.NewAccessor().ResourceVersion(list)
	return list, err
}

func (i *gatedInformer) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	open := func() (watch.Interface, error) {
		return untilAllowed(ctx, i, func() (watch.Interface, error) { return i.source.WatchWithContext(ctx, options) })
	}
	var (
		upstream watch.Interface
		err      error
	)
	streamsList := ptr.Deref(options.SendInitialEvents, false)
	if streamsList {
		upstream, err = redial(ctx, open)
	} else {
		upstream, err = open()
		if utilnet.IsConnectionRefused(err) {
			// Nothing marks the point at which a resumed watch has caught up, and a restarted server cannot resume one anyway.
			err = apierrors.NewResourceExpired("the API server has been away")
		}
	}
	if err != nil {
		return nil, i.failed(err)
	}
	proxy := &watchProxy{informer: i, events: make(chan watch.Event), done: make(chan struct{})}
	ctx, proxy.cancel = context.WithCancel(ctx)
	go proxy.run(ctx, upstream, streamsList, i.listed)
	i.listed = ""
	return proxy, nil
}

// failed lets reads go on without a kind whose CRD is gone, since it has no objects to miss.
func (i *gatedInformer) failed(err error) error {
	if apierrors.IsNotFound(err) {
		i.setCurrent()
	} else {
		i.setBehind(err)
	}
	return err
}

// untilAllowed repeats a call for a dispensable kind while the API server refuses it, and logs that once.
func untilAllowed[T any](ctx context.Context, i *gatedInformer, call func() (T, error)) (T, error) {
	for {
		result, err := call()
		if !i.dispensable || !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
			return result, err
		}
		if !i.refused.Swap(true) {
			log.FromContext(ctx).Error(err, "a kind of DRA cannot be watched, so pods with resourceClaims get no node, and their nodes stay",
				"kind", i.kind)
		}
		select {
		case <-ctx.Done():
			return result, ctx.Err()
		case <-time.After(refusedPeriod):
		}
	}
}

// redial repeats a call while the connection is refused. It replaces the reflector's long backoff.
func redial[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for {
		result, err := call()
		if !utilnet.IsConnectionRefused(err) {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, ctx.Err()
		case <-time.After(wait.Jitter(redialPeriod, 1)):
		}
	}
}

// watchProxy passes a watch on.
// Its gatedInformer is current from when the store shows the listing that the watch follows, until the watch ends.
type watchProxy struct {
	informer *gatedInformer
	events   chan watch.Event
	cancel   context.CancelFunc
	done     chan struct{}
}

func (p *watchProxy) ResultChan() <-chan watch.Event { return p.events }

// Stop waits, so that the end of one watch is never recorded after the start of the next.
func (p *watchProxy) Stop() {
	p.cancel()
	<-p.done
}

func (p *watchProxy) run(ctx context.Context, upstream watch.Interface, streamsList bool, listed string) {
	defer close(p.done)
	defer close(p.events)
	defer p.informer.setBehind(nil)
	defer upstream.Stop()
	if !streamsList {
		p.catchUp(ctx, listed)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case event, open := <-upstream.ResultChan():
			if !open {
				return
			}
			version, endsList := endOfList(event)
			select {
			case <-ctx.Done():
				return
			case p.events <- event:
			}
			if endsList {
				p.catchUp(ctx, version)
			}
		}
	}
}

func endOfList(event watch.Event) (version string, is bool) {
	bookmark, ok := event.Object.(metav1.Object)
	if event.Type != watch.Bookmark || !ok {
		return "", false
	}
	return bookmark.GetResourceVersion(), bookmark.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}

// catchUp has nothing to wait for if either version is empty: there was no listing, or it is the first, which HasSynced covers.
func (p *watchProxy) catchUp(ctx context.Context, version string) {
	err := wait.PollUntilContextCancel(ctx, storePoll, true, func(context.Context) (bool, error) {
		order, err := resourceversion.CompareResourceVersion(p.informer.GetStore().LastStoreSyncResourceVersion(), version)
		return err != nil || order >= 0, nil
	})
	if err == nil {
		p.informer.setCurrent()
	}
}
