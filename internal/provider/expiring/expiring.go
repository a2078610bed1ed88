// Package expiring gives apimachinery's expiring cache its key and value types.
package expiring

import (
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
)

// Map forgets each entry after a time of its own. It is safe for concurrent use.
type Map[K comparable, V any] struct{ entries *cache.Expiring }

// New returns an empty Map.
func New[K comparable, V any](clk clock.Clock) *Map[K, V] {
	return &Map[K, V]{cache.NewExpiringWithClock(clk)}
}

// Set stores a value for a while.
func (m *Map[K, V]) Set(key K, value V, life time.Duration) { m.entries.Set(key, value, life) }

// Get returns a value that has not expired.
func (m *Map[K, V]) Get(key K) (V, bool) {
	entry, _ := m.entries.Get(key)
	value, ok := entry.(V)
	return value, ok
}

// Delete forgets a value now.
func (m *Map[K, V]) Delete(key K) { m.entries.Delete(key) }
