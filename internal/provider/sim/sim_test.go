package sim_test

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/joiner-autoscaler/joiner/api/crds"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim"
	"github.com/joiner-autoscaler/joiner/internal/provider/sim/kubelet"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/sandboxtest"
	"github.com/joiner-autoscaler/joiner/internal/snapshot"
	"github.com/joiner-autoscaler/joiner/test/conformance"
)

// fixture is a SimNodeClass of one test's own, and a NodePool that uses it.
type fixture struct {
	t      *testing.T
	client client.Client
	class  *joinerv1.SimNodeClass
	pool   *karpv1.NodePool
}

func newFixture(t *testing.T, kube client.Client, spec joinerv1.SimNodeClassSpec) *fixture {
	f := &fixture{t: t, client: kube, pool: &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "general"}}}
	f.class = &joinerv1.SimNodeClass{ObjectMeta: metav1.ObjectMeta{GenerateName: "class-"}, Spec: spec}
	f.must(kube.Create(t.Context(), f.class))
	f.pool.Spec.Template.Spec.NodeClassRef = karpv1.NodeClassReference{Group: joinerv1.Group, Kind: "SimNodeClass", Name: f.class.Name}
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) cloud(catalog sim.Catalog) *sim.Cloud {
	cloud, err := sim.New(f.t.Context(), f.client, f.client, sim.Options{Catalog: catalog, RepairTolerance: time.Minute})
	f.must(err)
	return cloud
}

func (f *fixture) patch(object client.Object, patch string) {
	f.must(f.client.Patch(f.t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (f *fixture) claim() *karpv1.NodeClaim {
	return &karpv1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{UID: uuid.NewUUID()}, Spec: karpv1.NodeClaimSpec{NodeClaimTemplateSpec: f.pool.Spec.Template.Spec},
	}
}

func instanceOf(providerID string) *joinerv1.SimInstance {
	return &joinerv1.SimInstance{ObjectMeta: metav1.ObjectMeta{Name: providerID[len(kubelet.ProviderIDPrefix):]}}
}

func oneType(offerings ...joinerv1.Offering) sim.FixedCatalog {
	size := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("4Gi")}
	offerings = append(offerings, joinerv1.Offering{Zone: "a", CapacityType: karpv1.CapacityTypeOnDemand, Price: 1})
	return sim.FixedCatalog{{Name: "only", Capacity: size, Allocatable: size, Offerings: offerings}}
}

func TestCloud(t *testing.T) {
	kube := sandboxtest.StartAPI(t, sandbox.Options{CRDs: crds.All()}).Client

	t.Run("conformance", func(t *testing.T) {
		catalog, err := sim.NewEC2Catalog(kube, "eu-north-1")
		if err != nil {
			t.Fatal(err)
		}
		conformance.Run(t, func(t *testing.T) conformance.Cloud {
			f := newFixture(t, kube, joinerv1.SimNodeClassSpec{Image: "v1"})
			set := func(format string, args ...any) { f.patch(f.class, `{"spec":{`+fmt.Sprintf(format, args...)+`}}`) }
			return conformance.Cloud{
				Client:      kube,
				Pool:        f.pool,
				NewProvider: func() provider.Provider { return f.cloud(catalog) },
				RunOut:      func(name string) { set(`"shortages":[{"instanceType":%q}]`, name) },
				Throttle:    func(on bool) { set(`"throttled":%t`, on) },
				LoseReplies: func(on bool) { set(`"losesReplies":%t`, on) },
				ChangeImage: func() { set(`"image":"v2"`) },
				Interrupt:   func(id string) { f.patch(instanceOf(id), `{"spec":{"notice":{"kind":"SpotInterruption"}}}`) },
			}
		})
	})

	t.Run("with a spot seed, an instance is not the cheapest type and has the price of what it is", func(t *testing.T) {
		catalog := slices.Concat(
			oneType(joinerv1.Offering{Zone: "a", CapacityType: karpv1.CapacityTypeSpot, Price: 0.2}),
			oneType(joinerv1.Offering{Zone: "a", CapacityType: karpv1.CapacityTypeSpot, Price: 0.3}))
		catalog[0].Name, catalog[1].Name = "cheap", "deep"
		for want, spec := range map[string]joinerv1.SimNodeClassSpec{
			"cheap spot 0.2":    {},
			"deep spot 0.3":     {SpotSeed: 7},
			"cheap on-demand 1": {SpotSeed: 7, Shortages: []joinerv1.SimShortage{{CapacityType: karpv1.CapacityTypeSpot}}},
		} {
			f := newFixture(t, kube, spec)
			launched, err := f.cloud(catalog).Create(t.Context(), f.claim())
			f.must(err)
			instance := instanceOf(launched.ProviderID)
			f.must(kube.Get(t.Context(), client.ObjectKeyFromObject(instance), instance))
			got := fmt.Sprintf("%s %s %g", instance.Spec.InstanceType, instance.Spec.CapacityType, instance.Spec.Price)
			if planned, _ := snapshot.ListPrices(catalog)(launched.Labels); got != want || planned != instance.Spec.Price {
				t.Errorf("got %s, which a plan prices at %g; want %s", got, planned, want)
			}
		}
	})

	t.Run("a reservation is used first and never overdrawn", func(t *testing.T) {
		f := newFixture(t, kube, joinerv1.SimNodeClassSpec{})
		cloud := f.cloud(oneType(joinerv1.Offering{
			Zone: "a", CapacityType: karpv1.CapacityTypeReserved, Price: 2, Reservation: &joinerv1.Reservation{ID: "r", Available: 2},
		}))
		listed := make([]provider.Instance, 6)
		var launches sync.WaitGroup
		for i := range listed {
			launches.Go(func() {
				var err error
				if listed[i], err = cloud.Create(t.Context(), f.claim()); err != nil {
					t.Error(err)
				}
			})
		}
		launches.Wait()
		reserved := slices.DeleteFunc(listed, func(m provider.Instance) bool {
			return m.Labels[karpv1.LabelCapacityType] != karpv1.CapacityTypeReserved
		})
		if len(reserved) != 2 {
			t.Fatalf("%d instances are reserved, want 2", len(reserved))
		}
		for left := range 2 {
			available, err := cloud.InstanceTypes(t.Context(), f.pool)
			f.must(err)
			if offering := available[0].Offerings[0]; offering.Reservation.Available != left || offering.Unavailable != (left == 0) {
				t.Errorf("with %d left, the offering is %+v of %+v", left, offering, offering.Reservation)
			}
			f.must(cloud.Delete(t.Context(), reserved[left].ProviderID))
		}
	})

	t.Run("the class sets delays and overhead", func(t *testing.T) {
		f := newFixture(t, kube, joinerv1.SimNodeClassSpec{
			BootTime: "1h-2h", ReadyTime: "3m", Overhead: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1Gi")},
		})
		launched, err := f.cloud(oneType()).Create(t.Context(), f.claim())
		f.must(err)
		instance := instanceOf(launched.ProviderID)
		f.must(kube.Get(t.Context(), client.ObjectKeyFromObject(instance), instance))
		spec := instance.Spec
		if boot := time.Until(spec.JoinAt.Time); boot < 50*time.Minute || boot > 2*time.Hour ||
			spec.ReadyAt.Sub(spec.JoinAt.Time) != 3*time.Minute {
			t.Errorf("it joins at %v and is Ready at %v", spec.JoinAt, spec.ReadyAt)
		}
		if got := spec.Allocatable.Memory().String(); got != "3Gi" {
			t.Errorf("%s is allocatable, want 3Gi", got)
		}
	})

	t.Run("a Node joins with the labels of its NodeClaim that a kubelet may set", func(t *testing.T) {
		f := newFixture(t, kube, joinerv1.SimNodeClassSpec{})
		claim := f.claim()
		claim.Labels = map[string]string{"team": "shop", "node-restriction.kubernetes.io/team": "shop"}
		launched, err := f.cloud(oneType()).Create(t.Context(), claim)
		f.must(err)
		if got := launched.Labels; got["team"] != "shop" || got["node-restriction.kubernetes.io/team"] != "" || got[corev1.LabelTopologyZone] != "a" {
			t.Errorf("it joins with %v", got)
		}
	})

	t.Run("a status that is not Ready stops launches until the class changes", func(t *testing.T) {
		f := newFixture(t, kube, joinerv1.SimNodeClassSpec{})
		f.class.Status.Conditions.Edit(f.class.Generation, time.Now()).SetFalse(karpv1.ConditionReady, "Testing", "no subnet")
		f.must(kube.Status().Update(t.Context(), f.class))
		cloud := f.cloud(oneType())
		if _, err := cloud.Create(t.Context(), f.claim()); !errors.Is(err, provider.ErrNodeClassNotReady) {
			t.Errorf("got %v", err)
		}
		f.patch(f.class, `{"spec":{"image":"v2"}}`)
		_, err := cloud.Create(t.Context(), f.claim())
		f.must(err)
	})

	t.Run("another provider's NodeClaim is left alone", func(t *testing.T) {
		f := newFixture(t, kube, joinerv1.SimNodeClassSpec{Image: "v1"})
		cloud, claim := f.cloud(oneType()), f.claim()
		claim.Status.ProviderID = "aws:///us-east-1a/i-1"
		_, createErr := cloud.Create(t.Context(), claim)
		_, getErr := cloud.Get(t.Context(), claim)
		for _, err := range []error{createErr, getErr, cloud.Delete(t.Context(), claim.Status.ProviderID)} {
			if err == nil || errors.Is(err, provider.ErrNotFound) {
				t.Errorf("got %v", err)
			}
		}
		if drift, _ := cloud.Drift(t.Context(), claim); drift != "" {
			t.Errorf("it shows %s", drift)
		}
	})
}
