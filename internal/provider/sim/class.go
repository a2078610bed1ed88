package sim

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider"
)

// ImageDrift is the drift of an instance whose NodeClass now names another image.
const ImageDrift = joinerv1.ReasonImageDrift

// fingerprintPrefix marks NodeClaims as ours before they have an instance.
const fingerprintPrefix = Name + "-"

const reasonInvalidDelay = "InvalidDelay"

// class is a SimNodeClass made ready for use, or the defaults where there is none.
type class struct {
	joinerv1.SimNodeClassSpec
	state                                     provider.NodeClass
	bootTime, readyTime, labelTime, sliceTime Delay
}

func isSimClass(ref karpv1.NodeClassReference) bool {
	return ref.Group == joinerv1.Group && ref.Kind == "SimNodeClass"
}

// readClass returns nil if there is none.
func readClass(ctx context.Context, reader client.Reader, name string) (*joinerv1.SimNodeClass, error) {
	if name == "" {
		return nil, nil
	}
	var object joinerv1.SimNodeClass
	err := reader.Get(ctx, client.ObjectKey{Name: name}, &object)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading SimNodeClass %s: %w", name, err)
	}
	return &object, nil
}

func (c *Cloud) resolve(ctx context.Context, reader client.Reader, ref karpv1.NodeClassReference) (class, error) {
	object, err := c.readSpec(ctx, reader, ref)
	if err != nil {
		return class{}, err
	}
	if object == nil {
		result := c.parse(&joinerv1.SimNodeClass{})
		if isSimClass(ref) && !c.options.ClassOptional {
			result.setNotReady(karpv1.ReasonNodeClassNotFound, "there is no SimNodeClass "+ref.Name)
		}
		return result, nil
	}
	result := c.parse(object)
	// The stored condition counts too, whoever wrote it. Delays are a revision's own, and have just been checked.
	if stored := object.Status.Conditions.Get(karpv1.ConditionReady); result.state.Ready && stored != nil &&
		stored.Status == metav1.ConditionFalse && stored.ObservedGeneration == object.Generation && stored.Reason != reasonInvalidDelay {
		result.setNotReady(stored.Reason, stored.Message)
	}
	return result, nil
}

// parse ignores the object's status.
func (c *Cloud) parse(object *joinerv1.SimNodeClass) class {
	result := class{SimNodeClassSpec: object.Spec, state: provider.NodeClass{Ready: true, Generation: object.Generation}}
	var bootErr, readyErr, labelErr, sliceErr error
	result.bootTime, bootErr = c.options.BootTime.or(object.Spec.BootTime)
	result.readyTime, readyErr = c.options.ReadyTime.or(object.Spec.ReadyTime)
	result.labelTime, labelErr = new(Delay).or(object.Spec.LabelTime)
	result.sliceTime, sliceErr = new(Delay).or(object.Spec.SliceTime)

	switch invalid := errors.Join(bootErr, readyErr, labelErr, sliceErr); {
	case object.DeletionTimestamp != nil:
		result.setNotReady(karpv1.ReasonNodeClassTerminating, "SimNodeClass "+object.Name+" is being deleted")
	case invalid != nil:
		result.setNotReady(reasonInvalidDelay, fmt.Sprintf("SimNodeClass %s: %v", object.Name, invalid))
	case object.Spec.NotReady != "":
		result.setNotReady("SimulatedFailure", object.Spec.NotReady)
	}
	return result
}

func (c *class) setNotReady(reason, message string) {
	c.state.Ready, c.state.Reason, c.state.Message = false, reason, message
}

// NodeClass implements provider.Provider.
func (c *Cloud) NodeClass(ctx context.Context, ref karpv1.NodeClassReference) (provider.NodeClass, error) {
	resolved, err := c.resolve(ctx, c.cache, ref)
	if err != nil {
		return provider.NodeClass{}, err
	}
	version, err := c.options.Catalog.Version(ctx, ref)
	if err != nil {
		return provider.NodeClass{}, err
	}
	resolved.state.Fingerprint, resolved.state.ShiftedZones = resolved.digest(version), map[string]string{}
	for _, zone := range resolved.ShiftedZones {
		resolved.state.ShiftedZones[zone] = "simulated zonal shift"
	}
	return resolved.state, nil
}

// Drift implements provider.Provider. A NodeClass that is missing is no evidence of it.
func (c *Cloud) Drift(ctx context.Context, claim *karpv1.NodeClaim) (string, error) {
	if claim.Status.ProviderID == "" || !owns(claim) {
		return "", nil
	}
	// The cache may lag behind the launch, so it is trusted only to say that nothing has changed.
	for _, reader := range []client.Reader{c.cache, c.live} {
		object, err := c.readSpec(ctx, reader, claim.Spec.NodeClassRef)
		if err != nil || object == nil || object.Spec.Image == claim.Status.ImageID {
			return "", err
		}
	}
	return ImageDrift, nil
}
