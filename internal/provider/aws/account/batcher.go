package account

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"
)

const (
	batchWindow = 50 * time.Millisecond
	// batchLimit keeps a request well under the 1,000 IDs that EC2 takes.
	batchLimit = 200
)

// BatchObserver is told how many IDs a merged call held, and how long they were gathered for.
type BatchObserver func(name string, size int, gathered time.Duration)

// batcher merges calls about single instances that come close together. It keeps
// zones apart, because one instance in a disrupted zone fails the whole call.
type batcher[V any] struct {
	name    string
	call    func(ctx context.Context, ids []string) (map[string]V, error)
	observe BatchObserver

	mu sync.Mutex
	// open holds, by zone, the batch that takes more IDs.
	open map[string]*batch[V]
}

type batch[V any] struct {
	ids     []string
	done    chan struct{}
	results map[string]V
	err     error
}

func newBatcher[V any](name string, call func(context.Context, []string) (map[string]V, error), observe BatchObserver) *batcher[V] {
	return &batcher[V]{name: name, call: call, observe: observe, open: map[string]*batch[V]{}}
}

// do returns the call's result for the instance of a provider ID, and whether it had any.
func (b *batcher[V]) do(ctx context.Context, providerID string) (result V, found bool, err error) {
	zone, id := path.Split(providerID)
	joined := b.join(ctx, zone, id)
	select {
	case <-ctx.Done():
		return result, false, ctx.Err()
	case <-joined.done:
		result, found = joined.results[id]
		return result, found, joined.err
	}
}

func (b *batcher[V]) join(ctx context.Context, zone, id string) *batch[V] {
	b.mu.Lock()
	defer b.mu.Unlock()
	joined := b.open[zone]
	if joined == nil || len(joined.ids) == batchLimit {
		opened := time.Now()
		joined = &batch[V]{done: make(chan struct{})}
		b.open[zone] = joined
		// Others depend on the call, so it outlives the caller that began it.
		time.AfterFunc(batchWindow, func() { b.send(context.WithoutCancel(ctx), zone, joined, opened) })
	}
	if !slices.Contains(joined.ids, id) {
		joined.ids = append(joined.ids, id)
	}
	return joined
}

func (b *batcher[V]) send(ctx context.Context, zone string, ready *batch[V], opened time.Time) {
	b.mu.Lock()
	if b.open[zone] == ready {
		delete(b.open, zone)
	}
	b.mu.Unlock()
	if b.observe != nil {
		b.observe(b.name, len(ready.ids), time.Since(opened))
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ready.results, ready.err = b.call(ctx, ready.ids)
	close(ready.done)
}

// bisect calls with all the IDs, and halves each group whose error may be due to only some of them. It returns each ID's last error.
func bisect(ids []string, dueToSome func(error) bool, call func(ids []string) error) map[string]error {
	results := map[string]error{}
	for pending := [][]string{ids}; len(pending) > 0; pending = pending[1:] {
		group := pending[0]
		err := call(group)
		if half := len(group) / 2; dueToSome(err) && half > 0 {
			pending = append(pending, group[:half], group[half:])
			continue
		}
		for _, id := range group {
			results[id] = err
		}
	}
	return results
}
