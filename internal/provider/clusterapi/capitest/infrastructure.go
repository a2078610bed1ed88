package capitest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Fate is the outcome of a request for a server.
type Fate int

// The fates.
const (
	Boots Fate = iota
	// Fails uses the fields of the v1beta1 contract, and FailsByCondition a condition, as the v1beta2 contract asks.
	Fails
	FailsByCondition
	Hangs
)

// Server is one that the stand-in runs, or is asked to.
type Server struct {
	Namespace, Name, Size, ProviderID string
	CPUs                              int64
	// Taints are those that its KubeadmConfig has it join with.
	Taints []corev1.Taint
}

// Infrastructure plays the kubeadm bootstrap provider and an infrastructure provider. Like
// real ones, it acts only on objects that the core controller has tied to their Machine.
type Infrastructure struct {
	client client.Client

	mu      sync.Mutex
	decide  func(Server) Fate
	servers []Server
}

func startInfrastructure(t *testing.T, kube client.Client) *Infrastructure {
	i := &Infrastructure{client: kube, decide: func(Server) Fate { return Boots }}
	var loop sync.WaitGroup
	loop.Go(func() {
		wait.UntilWithContext(t.Context(), func(ctx context.Context) {
			if err := i.pass(ctx); err != nil && ctx.Err() == nil {
				t.Log("the stand-in infrastructure will try again:", err)
			}
		}, 200*time.Millisecond)
	})
	t.Cleanup(loop.Wait)
	return i
}

// Decide sets the fate of the servers that are not running yet.
func (i *Infrastructure) Decide(decide func(Server) Fate) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.decide = decide
}

// Servers returns those that run.
func (i *Infrastructure) Servers() []Server {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.servers
}

func list(ctx context.Context, kube client.Reader, kind string, options ...client.ListOption) ([]unstructured.Unstructured, error) {
	others := map[string]string{"KubeadmConfig": "bootstrap.cluster.x-k8s.io/v1beta2", "TestMachine": "infrastructure.cluster.x-k8s.io/v1"}
	var all unstructured.UnstructuredList
	all.SetAPIVersion(cmp.Or(others[kind], "cluster.x-k8s.io/v1beta2"))
	all.SetKind(kind + "List")
	err := kube.List(ctx, &all, options...)
	return all.Items, err
}

type kubeadmConfig struct {
	Spec struct {
		JoinConfiguration struct {
			NodeRegistration struct {
				Taints []corev1.Taint `json:"taints"`
			} `json:"nodeRegistration"`
		} `json:"joinConfiguration"`
	} `json:"spec"`
}

func merge(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

func (i *Infrastructure) pass(ctx context.Context) error {
	machines, machinesErr := list(ctx, i.client, "TestMachine")
	configs, configsErr := list(ctx, i.client, "KubeadmConfig")
	if err := errors.Join(machinesErr, configsErr); err != nil {
		return err
	}
	var failures []error
	bootstrapped := map[client.ObjectKey]kubeadmConfig{}
	for _, config := range configs {
		if config.Object["status"] != nil {
			var typed kubeadmConfig
			failures = append(failures, runtime.DefaultUnstructuredConverter.FromUnstructured(config.Object, &typed))
			bootstrapped[client.ObjectKeyFromObject(&config)] = typed
		} else if metav1.GetControllerOf(&config) != nil {
			patch := merge(`{"status":{"dataSecretName":%q,"initialization":{"dataSecretCreated":true}}}`, config.GetName())
			failures = append(failures, client.IgnoreNotFound(i.client.Status().Patch(ctx, &config, patch)))
		}
	}

	i.mu.Lock()
	defer i.mu.Unlock()
	i.servers = nil
	for _, machine := range machines {
		config, ready := bootstrapped[client.ObjectKeyFromObject(&machine)]
		server := Server{
			Namespace: machine.GetNamespace(), Name: machine.GetName(), Taints: config.Spec.JoinConfiguration.NodeRegistration.Taints,
		}
		server.Size, _, _ = unstructured.NestedString(machine.Object, "spec", "size")
		server.CPUs, _, _ = unstructured.NestedInt64(machine.Object, "spec", "cpus")
		server.ProviderID, _, _ = unstructured.NestedString(machine.Object, "spec", "providerID")
		var patch client.Patch
		switch {
		case server.ProviderID != "":
			i.servers = append(i.servers, server)
		case !ready, metav1.GetControllerOf(&machine) == nil, machine.Object["status"] != nil:
		case i.decide(server) == Boots:
			patch = merge(`{"spec":{"providerID":"test://%s"},"status":{"initialization":{"provisioned":true}}}`, machine.GetUID())
		case i.decide(server) == Fails:
			patch = merge(`{"status":{"failureReason":"InsufficientResources","failureMessage":"no %s is left"}}`, server.Size)
		case i.decide(server) == FailsByCondition:
			patch = merge(`{"status":{"conditions":[
				{"type":"Ready","status":"False","reason":"NotReady","lastTransitionTime":%[2]q},
				{"type":"InstanceReady","status":"False","reason":"InstanceProvisionFailed","message":"no %[1]s is left","lastTransitionTime":%[2]q}
			]}}`, server.Size, machine.GetCreationTimestamp().UTC().Format(time.RFC3339))
		}
		if patch != nil {
			failures = append(failures, client.IgnoreNotFound(i.client.Patch(ctx, &machine, patch)))
		}
	}
	return errors.Join(failures...)
}
