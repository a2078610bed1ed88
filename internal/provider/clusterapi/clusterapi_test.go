package clusterapi_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/joiner-autoscaler/joiner/api/crds"
	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
	"github.com/joiner-autoscaler/joiner/internal/provider/clusterapi"
	"github.com/joiner-autoscaler/joiner/internal/provider/clusterapi/capitest"
	"github.com/joiner-autoscaler/joiner/internal/sandbox"
	"github.com/joiner-autoscaler/joiner/internal/sandbox/sandboxtest"
	"github.com/joiner-autoscaler/joiner/test/conformance"
)

// rig is one test's Cluster, in a namespace of its own that the NodeClass is named after.
type rig struct {
	*capitest.Management
	t    *testing.T
	name string
	pool *karpv1.NodePool

	throttled, losing, refusing atomic.Bool
}

func small() capitest.Deployment {
	return capitest.Deployment{Name: "small", Size: "small", Image: "a", CPUs: 2, Price: "0.1"}
}

func newRig(t *testing.T, m *capitest.Management, spec joinerv1.ClusterAPINodeClassSpec, deployments ...capitest.Deployment) *rig {
	r := &rig{Management: m, t: t, name: "rig-" + rand.String(8), pool: &karpv1.NodePool{ObjectMeta: metav1.ObjectMeta{Name: "general"}}}
	r.pool.Spec.Template.Spec.NodeClassRef = karpv1.NodeClassReference{
		Group: joinerv1.Group, Kind: joinerv1.ClusterAPINodeClassKind, Name: r.name,
	}
	m.Decide(func(capitest.Server) capitest.Fate { return capitest.Boots })
	m.AddCluster(t, r.name, m.Kubeconfig)
	for _, d := range deployments {
		m.SetDeployment(t, r.name, d)
	}
	r.must(m.Client.Create(t.Context(), &joinerv1.ClusterAPINodeClass{ObjectMeta: metav1.ObjectMeta{Name: r.name}, Spec: spec}))
	return r
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// faulty disturbs the creation of objects.
type faulty struct {
	*rig
	next http.RoundTripper
}

func (f faulty) RoundTrip(request *http.Request) (*http.Response, error) {
	creates := request.Method == http.MethodPost
	if creates && f.throttled.Load() {
		return &http.Response{StatusCode: http.StatusTooManyRequests, Body: io.NopCloser(strings.NewReader("")), Request: request}, nil
	}
	if creates && f.refusing.Load() && strings.HasSuffix(request.URL.Path, "/kubeadmconfigs") {
		// This is how the kubeadm provider's webhook objects to a file.
		refusal := apierrors.NewInvalid(schema.GroupKind{Kind: "KubeadmConfig"}, "clone",
			field.ErrorList{field.Invalid(field.NewPath("spec", "files").Index(0), map[string]string{"content": "hunter2"}, "two sources")}).Status()
		refusal.APIVersion, refusal.Kind = "v1", "Status"
		reply := httptest.NewRecorder()
		reply.Header().Set("Content-Type", "application/json")
		reply.WriteHeader(int(refusal.Code))
		err := json.NewEncoder(reply).Encode(refusal)
		return reply.Result(), err
	}
	response, err := f.next.RoundTrip(request)
	if err == nil && creates && f.losing.Load() {
		return nil, errors.Join(errors.New("the reply was lost"), response.Body.Close())
	}
	return response, err
}

func (r *rig) provider() provider.Provider {
	config := rest.CopyConfig(r.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return faulty{r, next} })
	management, err := client.New(config, client.Options{Scheme: r.Client.Scheme(), Mapper: r.Client.RESTMapper()})
	r.must(err)
	return clusterapi.New(clusterapi.Options{
		Workload: r.Client, Management: management, Cluster: types.NamespacedName{Namespace: r.name, Name: capitest.Cluster},
		Period: 500 * time.Millisecond,
	})
}

func (r *rig) claim() *karpv1.NodeClaim {
	return &karpv1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: "general-" + rand.String(5), UID: uuid.NewUUID()},
		Spec:       karpv1.NodeClaimSpec{NodeClaimTemplateSpec: r.pool.Spec.Template.Spec},
	}
}

// create repeats the call until its outcome is the one wanted, which may be nil.
func (r *rig) create(p provider.Provider, claim *karpv1.NodeClaim, want error) (machine provider.Instance) {
	r.t.Helper()
	sandboxtest.Eventually(r.t, fmt.Sprint("the launch gives ", want), func() (err error) {
		if machine, err = p.Create(r.t.Context(), claim); errors.Is(err, want) {
			return nil
		}
		return errors.Join(errors.New("it does not"), err)
	})
	return machine
}

func (r *rig) patch(object *unstructured.Unstructured, patch string) {
	r.must(r.Client.Patch(r.t.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (r *rig) awaitNothingLeft() {
	r.t.Helper()
	sandboxtest.Eventually(r.t, "no Machine or clone is left", func() error {
		for _, kind := range []string{"Machine", "KubeadmConfig", "TestMachine"} {
			if len(r.List(r.t, r.name, kind)) > 0 {
				return errors.New("there is a " + kind)
			}
		}
		return nil
	})
}

// awaitClones returns once Cluster API has taken up a Machine, whose clones it will then delete with it.
func (r *rig) awaitClones(p provider.Provider, claim *karpv1.NodeClaim) {
	r.t.Helper()
	r.create(p, claim, provider.ErrLaunching)
	sandboxtest.Eventually(r.t, "Cluster API controls the clones", func() error {
		if clones := r.List(r.t, r.name, "TestMachine"); len(clones) != 1 || metav1.GetControllerOf(&clones[0]) == nil {
			return fmt.Errorf("they are %v", clones)
		}
		return nil
	})
}

func newCloud(t *testing.T, m *capitest.Management) conformance.Cloud {
	r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, small(),
		capitest.Deployment{Name: "large", Size: "large", Image: "a", CPUs: 8, Price: "0.4"},
		capitest.Deployment{Name: "small-spot", Size: "small", Image: "a", CPUs: 2, Price: "0.03", Spot: true},
		capitest.Deployment{Name: "large-spot", Size: "large", Image: "a", CPUs: 8, Price: "0.12", Spot: true})
	return conformance.Cloud{
		Client: m.Client, Pool: r.pool, NewProvider: r.provider, Throttle: r.throttled.Store, LoseReplies: r.losing.Store,
		RunOut: func(size string) {
			// A Machine that exists has been ordered, and keeps its place.
			earlier := r.List(t, r.name, "Machine")
			m.Decide(func(server capitest.Server) capitest.Fate {
				if server.Size != size || slices.ContainsFunc(earlier, func(o unstructured.Unstructured) bool { return o.GetName() == server.Name }) {
					return capitest.Boots
				}
				return capitest.Fails
			})
		},
		ChangeImage: func() {
			changed := small()
			changed.Image = "b"
			m.SetDeployment(t, r.name, changed)
		},
		Interrupt: func(string) {
			machine := &r.List(t, r.name, "Machine")[0]
			r.patch(machine, `{"metadata":{"finalizers":["machine.cluster.x-k8s.io","example.com/slow"]}}`)
			r.must(m.Client.Delete(t.Context(), machine))
		},
	}
}

func TestWithTheCoreController(t *testing.T) {
	log.SetLogger(logr.Discard())
	m := capitest.Start(t, sandboxtest.StartAPI(t, sandbox.Options{CRDs: crds.All()}))
	hang := func(capitest.Server) capitest.Fate { return capitest.Hangs }

	t.Run("conformance", func(t *testing.T) {
		conformance.Run(t, func(t *testing.T) conformance.Cloud { return newCloud(t, m) })
	})

	t.Run("max-size counts Machines that are still being made", func(t *testing.T) {
		bounded := small()
		bounded.Annotations = map[string]string{"cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "1"}
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, bounded)
		m.Decide(hang)
		p := r.provider()
		r.create(p, r.claim(), provider.ErrLaunching)
		r.create(p, r.claim(), provider.ErrNoCapacity)
		stock, err := p.InstanceTypes(t.Context(), r.pool)
		if machines := r.List(t, r.name, "Machine"); err != nil || len(machines) != 1 || !stock[0].Offerings[0].Unavailable {
			t.Errorf("there are %d Machines, and the stock is %+v, %v", len(machines), stock, err)
		}
	})

	t.Run("a Machine that takes too long is removed, and its NodeClaim is planned again", func(t *testing.T) {
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, small(),
			capitest.Deployment{Name: "large", Size: "large", Image: "a", CPUs: 8, Price: "0.4"})
		m.Decide(hang)
		p, claim := r.provider(), r.claim()
		r.awaitClones(p, claim)
		class := &joinerv1.ClusterAPINodeClass{ObjectMeta: metav1.ObjectMeta{Name: r.name}}
		r.must(m.Client.Patch(t.Context(), class, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"provisioningTimeoutSeconds":1}}`))))
		r.create(p, claim, provider.ErrNoCapacity)
		r.awaitNothingLeft()

		r.must(m.Client.Patch(t.Context(), class, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"provisioningTimeoutSeconds":null}}`))))
		m.Decide(func(capitest.Server) capitest.Fate { return capitest.Boots })
		if got := r.create(p, r.claim(), nil).Labels[corev1.LabelInstanceTypeStable]; got != "large" {
			t.Errorf("the next NodeClaim got a %s", got)
		}
	})

	t.Run("a plan may fill a machine beyond the estimate, which real nodes have shown to be too low", func(t *testing.T) {
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, small())
		claim := r.claim()
		claim.Annotations = map[string]string{karpv1.AnnotationNodePoolHash: "1"}
		claim.Spec.Requirements = []karpv1.Requirement{{
			Key: corev1.LabelInstanceTypeStable, Operator: corev1.NodeSelectorOpIn, Values: []string{"small"},
		}}
		claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
		r.create(r.provider(), claim, nil)
	})

	t.Run("a MachineDeployment that fails does not hold back another of the same type", func(t *testing.T) {
		broken, sound := small(), small()
		broken.Name, sound.Name, sound.Price = "broken", "sound", "0.2"
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{ProvisioningTimeoutSeconds: 1}, broken, sound)
		m.Decide(hang)
		p := r.provider()
		r.create(p, r.claim(), provider.ErrNoCapacity)
		stock, err := p.InstanceTypes(t.Context(), r.pool)
		if err != nil || len(stock) != 1 || len(stock[0].Offerings) != 2 || !stock[0].Offerings[0].Unavailable ||
			stock[0].Offerings[1].Unavailable {
			t.Errorf("the stock is %+v, %v", stock, err)
		}
	})

	t.Run("a failure that only a condition reports is seen long before the timeout", func(t *testing.T) {
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{ProvisioningTimeoutSeconds: 40}, small())
		m.Decide(func(capitest.Server) capitest.Fate { return capitest.FailsByCondition })
		p, claim := r.provider(), r.claim()
		r.create(p, claim, provider.ErrProvisioningFailed)
		if _, err := p.Create(t.Context(), claim); !strings.Contains(fmt.Sprint(err), "failed: InstanceProvisionFailed: no small is left") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("the infrastructure provider has time to retry after one", func(t *testing.T) {
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, small())
		m.Decide(func(capitest.Server) capitest.Fate { return capitest.FailsByCondition })
		p, claim := r.provider(), r.claim()
		r.awaitClones(p, claim)
		sandboxtest.Eventually(t, "the failure is reported", func() error {
			if r.List(t, r.name, "TestMachine")[0].Object["status"] == nil {
				return errors.New("it is not")
			}
			return nil
		})
		for range 3 {
			r.create(p, claim, provider.ErrLaunching)
		}
		r.patch(&r.List(t, r.name, "TestMachine")[0],
			`{"spec":{"providerID":"test://retried"},"status":{"conditions":null,"initialization":{"provisioned":true}}}`)
		if got := r.create(p, claim, nil).ProviderID; got != "test://retried" {
			t.Errorf("got %s", got)
		}
	})

	t.Run("a Machine and its clones keep the watch filter", func(t *testing.T) {
		const key = "cluster.x-k8s.io/watch-filter"
		for _, patch := range []string{`{"metadata":{"labels":{%q:"blue"}}}`, `{"spec":{"template":{"metadata":{"labels":{%q:"blue"}}}}}`} {
			r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, small())
			r.patch(&r.List(t, r.name, "MachineDeployment")[0], fmt.Sprintf(patch, key))
			r.create(r.provider(), r.claim(), nil)
			for _, kind := range []string{"Machine", "KubeadmConfig", "TestMachine"} {
				if got := r.List(t, r.name, kind)[0].GetLabels(); got[key] != "blue" {
					t.Errorf("after %s, the %s has the labels %v", patch, kind, got)
				}
			}
		}
	})

	t.Run("a half-made machine is found and ended after a restart", func(t *testing.T) {
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, small())
		m.Decide(hang)
		claim := r.claim()
		r.awaitClones(r.provider(), claim)
		found, err := r.provider().Get(t.Context(), claim)
		if err != nil || !found.Provisional {
			t.Fatalf("got %+v, %v", found, err)
		}
		r.must(r.provider().Delete(t.Context(), found.ProviderID))
		r.awaitNothingLeft()
	})

	t.Run("the refusal of a clone names its fields, and quotes none", func(t *testing.T) {
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, small())
		r.refusing.Store(true)
		p, claim := r.provider(), r.claim()
		var refusal error
		sandboxtest.Eventually(t, "the clone is refused", func() error {
			if _, refusal = p.Create(t.Context(), claim); strings.Contains(fmt.Sprint(refusal), "spec.files[0]") {
				return nil
			}
			return errors.Join(errors.New("it is not"), refusal)
		})
		if strings.Contains(refusal.Error(), "hunter2") {
			t.Errorf("got %v", refusal)
		}
	})

	t.Run("another NodeClaim's Machine of the same name is left alone", func(t *testing.T) {
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, small())
		p, claim := r.provider(), r.claim()
		r.create(p, claim, nil)
		claim.UID = uuid.NewUUID()
		_, createErr := p.Create(t.Context(), claim)
		if _, getErr := p.Get(t.Context(), claim); createErr == nil || !strings.Contains(createErr.Error(), "is taken") ||
			!errors.Is(getErr, provider.ErrNotFound) {
			t.Errorf("Create gave %v, and Get %v", createErr, getErr)
		}
	})

	t.Run("a paused or missing Cluster launches nothing and proves nothing gone", func(t *testing.T) {
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, small())
		r.patch(&r.List(t, r.name, "Cluster")[0], `{"spec":{"paused":true}}`)
		r.create(r.provider(), r.claim(), provider.ErrNodeClassNotReady)
		paused := r.provider().Delete(t.Context(), "test://moved")
		r.name = "elsewhere"
		for want, err := range map[string]error{"is paused": paused, "there is no Cluster": r.provider().Delete(t.Context(), "test://moved")} {
			if err == nil || errors.Is(err, provider.ErrNotFound) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	})

	t.Run("a tainted template serves only pools that know of the taint", func(t *testing.T) {
		tainted := small()
		tainted.Annotations = map[string]string{"capacity.cluster-autoscaler.kubernetes.io/taints": "gpu=yes:NoSchedule"}
		r := newRig(t, m, joinerv1.ClusterAPINodeClassSpec{}, tainted)
		p := r.provider()
		r.create(p, r.claim(), provider.ErrNoCapacity)
		if _, err := p.InstanceTypes(t.Context(), r.pool); err == nil || !strings.Contains(err.Error(), "gpu=yes:NoSchedule") {
			t.Errorf("got %v", err)
		}
		r.pool.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "gpu", Value: "yes", Effect: corev1.TaintEffectNoSchedule}}
		r.create(p, r.claim(), nil)
	})
}
