package kubelet

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

// Machines run a real kubelet for each instance.
type Machines interface {
	// Run boots the instance's machine unless it has booted before, and applies the instance's faults to it.
	Run(instance *joinerv1.SimInstance, providerID string, now time.Time) error
	// PowerOff ends the machine of this name, if there is one.
	PowerOff(name string)
}

// RunReal is Run for real kubelets. It simulates only the cloud's part: when a machine boots, and when it and its Node are removed.
func RunReal(ctx context.Context, config *rest.Config, machines Machines) error {
	return run(ctx, config, machines)
}

// runMachine is what the cloud does now about an instance whose kubelet is real.
func (r *nodeReconciler) runMachine(ctx context.Context, instance *joinerv1.SimInstance, node *corev1.Node, now time.Time) error {
	if boots, err := r.boots(ctx, instance, now); !boots {
		return err
	}
	if err := r.machines.Run(instance, providerIDOf(instance), now); err != nil || node == nil {
		return err
	}
	if !instance.Status.Joined {
		return r.setJoined(ctx, instance)
	}
	return r.addLateLabels(ctx, instance, node, now)
}
