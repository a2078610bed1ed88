package clusterapi

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

// Cluster API's keys.
const (
	group   = "cluster.x-k8s.io"
	version = "v1beta2"

	clusterNameLabel     = group + "/cluster-name"
	watchFilterLabel     = group + "/watch-filter"
	pausedAnnotation     = group + "/paused"
	maxSizeAnnotation    = group + "/cluster-api-autoscaler-node-group-max-size"
	clonedFromAnnotation = group + "/cloned-from-name"
	clonedKindAnnotation = group + "/cloned-from-groupkind"
	skipDrainAnnotation  = "machine." + group + "/exclude-node-draining"
	skipDetachAnnotation = "machine." + group + "/exclude-wait-for-node-volume-detach"
	capacityPrefix       = "capacity.cluster-autoscaler.kubernetes.io/"
)

// Our keys on a Machine.
const (
	claimUIDLabel = joinerv1.Group + "/claim-uid"
	// launchAnnotation holds a launch, as JSON.
	launchAnnotation = joinerv1.Group + "/launch"
	// clonedAnnotation says that the Machine's bootstrap and infrastructure objects have been made.
	clonedAnnotation = joinerv1.Group + "/cloned"
	// endedAnnotation says that the deletion is ours, and why.
	endedAnnotation = joinerv1.Group + "/ended"
)

func coreKind(kind string) schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: group, Version: version, Kind: kind}
}

// The types below hold the fields that we read of Cluster API's objects. None is ever written back.

type reference struct {
	APIGroup string `json:"apiGroup"`
	Kind     string `json:"kind"`
	Name     string `json:"name"`
}

func (r reference) groupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.APIGroup, Kind: r.Kind}
}

type cluster struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Paused          bool      `json:"paused"`
		ControlPlaneRef reference `json:"controlPlaneRef"`
	} `json:"spec"`
	Status struct {
		FailureDomains []failureDomain `json:"failureDomains"`
	} `json:"status"`
}

type failureDomain struct {
	Name string `json:"name"`
}

func (c *cluster) isPaused() bool {
	return c.Spec.Paused || metav1.HasAnnotation(c.ObjectMeta, pausedAnnotation)
}

type controlPlane struct {
	Spec   versioned `json:"spec"`
	Status versioned `json:"status"`
}

type versioned struct {
	Version string `json:"version"`
}

type machineDeployment struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ClusterName string               `json:"clusterName"`
		Replicas    int                  `json:"replicas"`
		Selector    metav1.LabelSelector `json:"selector"`
		Template    struct {
			metav1.ObjectMeta `json:"metadata"`
			Spec              machineSpec `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

type machineSpec struct {
	Bootstrap struct {
		ConfigRef      reference `json:"configRef"`
		DataSecretName string    `json:"dataSecretName"`
	} `json:"bootstrap"`
	InfrastructureRef reference      `json:"infrastructureRef"`
	Version           string         `json:"version"`
	FailureDomain     string         `json:"failureDomain"`
	ProviderID        string         `json:"providerID"`
	Taints            []corev1.Taint `json:"taints"`
}

type machine struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              machineSpec `json:"spec"`
	Status            struct {
		Conditions []metav1.Condition `json:"conditions"`
		Deprecated struct {
			V1Beta1 struct {
				FailureReason  string `json:"failureReason"`
				FailureMessage string `json:"failureMessage"`
			} `json:"v1beta1"`
		} `json:"deprecated"`
	} `json:"status"`
}

// infrastructureMachine has the fields that conditions share in both versions of the contract.
type infrastructureMachine struct {
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

type infrastructureTemplate struct {
	Status struct {
		Capacity corev1.ResourceList `json:"capacity"`
		NodeInfo struct {
			Architecture    string `json:"architecture"`
			OperatingSystem string `json:"operatingSystem"`
		} `json:"nodeInfo"`
	} `json:"status"`
}

func decode[T any](object *unstructured.Unstructured) (*T, error) {
	var typed T
	return &typed, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed)
}
