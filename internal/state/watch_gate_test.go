package state

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-autoscaler/joiner/api"
	"github.com/joiner-autoscaler/joiner/api/crds"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/sandboxtest"
	"github.com/joiner-autoscaler/joiner/internal/state/trim"
)

func TestNoReadIsServedFromBeforeARestartOfTheAPIServer(t *testing.T) {
	t.Parallel()
	ctx, box := t.Context(), sandboxtest.StartAPI(t, sandbox.Options{CRDs: crds.All()})
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	options := ManagerOptions(box.Client.Scheme()).Cache
	options.Scheme = box.Client.Scheme()
	cached, err := cache.New(box.Config, options)
	must(err)
	go func() { _ = cached.Start(ctx) }()
	cached.WaitForCacheSync(ctx)
	read := func(timeout time.Duration, list client.ObjectList) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return cached.List(ctx, list)
	}
	var nodes corev1.NodeList
	must(box.Client.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "before"}}))
	must(read(sandboxtest.Patience, &nodes))
	must(read(sandboxtest.Patience, &karpv1.NodePoolList{}))

	box.Kill(sandbox.APIServer)
	sandboxtest.Eventually(t, "reads wait", func() error {
		if err := read(time.Second, &nodes); !apierrors.IsTimeout(err) {
			return errors.New("one was served")
		}
		return nil
	})
	must(box.Resume(ctx, sandbox.APIServer))
	must(read(sandboxtest.Patience, &nodes))
	if len(nodes.Items) != 1 {
		t.Errorf("the cache has %d Nodes", len(nodes.Items))
	}

	// The watch of a kind that is no longer served never comes back, and must not hold up the others.
	crd := crdMetadata()
	crd.Name = NodePoolCRD
	must(box.Client.Delete(ctx, crd))
	sandboxtest.Eventually(t, "pools are not served", func() error {
		if err := box.Client.List(ctx, &karpv1.NodePoolList{}); err == nil {
			return errors.New("they are")
		}
		return nil
	})
	for end := time.Now().Add(8 * time.Second); time.Now().Before(end); time.Sleep(time.Second) {
		must(read(sandboxtest.Patience, &nodes))
	}
}

func TestALongFirstListingIsNoBrokenWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stuck atomic.Bool
		source := &toolscache.ListWatch{
			WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
				return nil, apierrors.NewBadRequest("this server streams no listing")
			},
			ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
				time.Sleep(time.Second)
				if stuck.Load() {
					<-ctx.Done()
				}
				return &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "7", Continue: "more"}}, ctx.Err()
			},
		}
		c := &Client{gate: &watchGate{}}
		informer := c.gate.options(trim.CacheOptions(), api.NewScheme()).NewInformer(source, &corev1.Pod{}, 0, nil)
		ctx, cancel := context.WithCancel(t.Context())
		go informer.RunWithContext(ctx)

		time.Sleep(time.Minute)
		if broken := c.BrokenWatches(); len(broken) > 0 || c.gate.listedOrFailing(startTimeout) {
			t.Errorf("pages still come, and yet the wait for them is over, with %v", broken)
		}
		stuck.Store(true)
		time.Sleep(time.Minute)
		if c.BrokenWatches()["Pod"] == nil || !c.gate.listedOrFailing(startTimeout) {
			t.Error("no page comes, and yet the watch is not broken")
		}
		cancel()
	})
}
