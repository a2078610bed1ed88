package kubelet

import (
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/device"
)

const (
	// heartbeat and leaseSeconds are a real kubelet's.
	heartbeat    = 10 * time.Second
	leaseSeconds = 40
	// lostNodeLinger is how long the Node of a lost instance stays, before it is deleted as a cloud's controller would.
	lostNodeLinger = 10 * time.Second
)

// nodeReconciler keeps each Node in step with the SimInstance of the same name.
type nodeReconciler struct {
	client client.Client
	live   client.Reader
	// machines is nil if the kubelets are simulated.
	machines Machines

	mu      sync.Mutex
	renewed map[string]time.Time
}

func (r *nodeReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	now := time.Now()
	node := &corev1.Node{}
	if err := r.client.Get(ctx, request.NamespacedName, node); apierrors.IsNotFound(err) {
		node = nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if node != nil && !isSimulated(node) {
		return reconcile.Result{}, nil
	}
	var instance joinerv1.SimInstance
	if err := r.client.Get(ctx, request.NamespacedName, &instance); apierrors.IsNotFound(err) {
		r.setRenewed(request.Name, time.Time{})
		if r.machines != nil {
			r.machines.PowerOff(request.Name)
		}
		return r.removeLostNode(ctx, node, now)
	} else if err != nil {
		return reconcile.Result{}, err
	}

	var deadline time.Time
	if notice := instance.Spec.Notice; notice != nil {
		deadline = notice.Deadline.Time
	}
	// An instance that is terminating stays until its notice is handled, as a real notice would wait in a queue.
	if !deadline.IsZero() && !now.Before(deadline) || instance.Status.Delivered == joinerv1.Terminating {
		return reconcile.Result{}, client.IgnoreNotFound(r.client.Delete(ctx, instance.DeepCopy()))
	}
	nextBeat, err := r.run(ctx, &instance, node, now)
	if err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	spec := &instance.Spec
	wait := soonest(now, deadline, spec.JoinAt.Time, spec.ReadyAt.Time, spec.LabelAt.Time, spec.SlicesAt.Time, nextBeat)
	return reconcile.Result{RequeueAfter: wait}, nil
}

// run does what the instance's kubelet would do now, and returns when its next heartbeat is due.
func (r *nodeReconciler) run(ctx context.Context, instance *joinerv1.SimInstance, node *corev1.Node, now time.Time) (time.Time, error) {
	switch {
	case r.machines != nil:
		return time.Time{}, r.runMachine(ctx, instance, node, now)
	case instance.Spec.Unreachable:
		return time.Time{}, nil
	case !instance.Status.Joined:
		return time.Time{}, r.join(ctx, instance, now)
	case node == nil:
		return time.Time{}, nil
	}
	if err := r.report(ctx, node, conditionsToReport(instance, node, now), now); err != nil {
		return time.Time{}, err
	}
	if err := r.addLateLabels(ctx, instance, node, now); err != nil {
		return time.Time{}, err
	}
	nextBeat, err := r.renewLease(ctx, node, now)
	if err != nil {
		return time.Time{}, err
	}
	return nextBeat, r.publishSlices(ctx, instance, node, now)
}

func (r *nodeReconciler) join(ctx context.Context, instance *joinerv1.SimInstance, now time.Time) error {
	if boots, err := r.boots(ctx, instance, now); !boots {
		return err
	}
	if err := r.client.Create(ctx, newNode(instance, now)); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("joining: %w", err)
	}
	return r.setJoined(ctx, instance)
}

// boots reports whether the instance's kubelet has started. It terminates an instance that dies at boot.
func (r *nodeReconciler) boots(ctx context.Context, instance *joinerv1.SimInstance, now time.Time) (bool, error) {
	switch {
	case instance.Status.Joined:
		return true, nil
	case instance.Spec.Fault == joinerv1.NeverJoins, now.Before(instance.Spec.JoinAt.Time):
		return false, nil
	case instance.Spec.Fault == joinerv1.DiesAtBoot:
		return false, r.terminateAtBoot(ctx, instance)
	}
	return true, nil
}

func (r *nodeReconciler) setJoined(ctx context.Context, instance *joinerv1.SimInstance) error {
	joined := instance.DeepCopy()
	joined.Status.Joined = true
	return r.client.Patch(ctx, joined, client.MergeFrom(instance))
}

func (r *nodeReconciler) terminateAtBoot(ctx context.Context, instance *joinerv1.SimInstance) error {
	if instance.Spec.Notice != nil && instance.Spec.Notice.Kind == joinerv1.Terminating {
		return nil
	}
	dying := instance.DeepCopy()
	dying.Spec.Notice = &joinerv1.SimNotice{Kind: joinerv1.Terminating}
	return r.client.Patch(ctx, dying, client.MergeFrom(instance))
}

func (r *nodeReconciler) addLateLabels(ctx context.Context, instance *joinerv1.SimInstance, node *corev1.Node, now time.Time) error {
	late := labels.Set(instance.Spec.LateLabels)
	if now.Before(instance.Spec.LabelAt.Time) || late.AsSelectorPreValidated().Matches(labels.Set(node.Labels)) {
		return nil
	}
	labelled := node.DeepCopy()
	labelled.Labels = labels.Merge(node.Labels, late)
	return r.client.Patch(ctx, labelled, client.MergeFrom(node))
}

// publishSlices does what the instance's DRA drivers would, if the cluster has DRA.
func (r *nodeReconciler) publishSlices(ctx context.Context, instance *joinerv1.SimInstance, node *corev1.Node, now time.Time) error {
	if len(instance.Spec.Devices) == 0 || instance.Status.Published || now.Before(instance.Spec.SlicesAt.Time) {
		return nil
	}
	for _, slice := range device.Slices(node.Name, instance.DeepCopy().Spec.Devices) {
		slice.OwnerReferences = ownedBy(node)
		if err := r.client.Create(ctx, slice); client.IgnoreAlreadyExists(err) != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("publishing a ResourceSlice: %w", err)
		}
	}
	published := instance.DeepCopy()
	published.Status.Published = true
	return r.client.Patch(ctx, published, client.MergeFrom(instance))
}

func ownedBy(node *corev1.Node) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
}

func (r *nodeReconciler) report(ctx context.Context, node *corev1.Node, wanted []corev1.NodeCondition, now time.Time) error {
	conditions, changed := withConditions(node.Status.Conditions, wanted, now)
	if !changed {
		return nil
	}
	reported := node.DeepCopy()
	reported.Status.Conditions = conditions
	return r.client.Status().Patch(ctx, reported, client.StrategicMergeFrom(node))
}

func (r *nodeReconciler) renewLease(ctx context.Context, node *corev1.Node, now time.Time) (time.Time, error) {
	r.mu.Lock()
	due := r.renewed[node.Name].Add(heartbeat)
	r.mu.Unlock()
	if now.Before(due) {
		return due, nil
	}
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: node.Name, OwnerReferences: ownedBy(node)},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new(node.Name), LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NewMicroTime(now)),
		},
	}
	renewal := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
	err := r.client.Patch(ctx, lease.DeepCopy(), client.RawPatch(types.MergePatchType, renewal))
	if apierrors.IsNotFound(err) {
		err = r.client.Create(ctx, lease)
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("renewing the Lease: %w", err)
	}
	r.setRenewed(node.Name, now)
	return now.Add(heartbeat), nil
}

func (r *nodeReconciler) setRenewed(name string, at time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.renewed[name] = at
	if at.IsZero() {
		delete(r.renewed, name)
	}
}

// removeLostNode does at once what Kubernetes and a cloud's controller take about a minute
// to do when an instance is lost: it marks the Node unknown, and then deletes it.
func (r *nodeReconciler) removeLostNode(ctx context.Context, node *corev1.Node, now time.Time) (reconcile.Result, error) {
	if node == nil {
		return reconcile.Result{}, nil
	}
	// A 404 with no status says that the CRD is missing, not the instance.
	err := r.live.Get(ctx, client.ObjectKeyFromObject(node), &joinerv1.SimInstance{})
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return reconcile.Result{}, err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type != corev1.NodeReady || condition.Status != corev1.ConditionUnknown {
			continue
		}
		if wait := soonest(now, condition.LastTransitionTime.Add(lostNodeLinger)); wait > 0 || node.DeletionTimestamp != nil {
			return reconcile.Result{RequeueAfter: wait}, nil
		}
		return reconcile.Result{}, client.IgnoreNotFound(r.client.Delete(ctx, node.DeepCopy()))
	}
	lost := corev1.NodeCondition{
		Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Reason: reasonUnknown, Message: "the instance is gone",
	}
	return reconcile.Result{}, client.IgnoreNotFound(r.report(ctx, node, []corev1.NodeCondition{lost}, now))
}
