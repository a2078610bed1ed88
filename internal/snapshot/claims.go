package snapshot

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/joiner-autoscaler/joiner/internal/kube"
	"github.com/joiner-autoscaler/joiner/internal/planner"
)

// claimNeeds is what a pod's resource claims ask of its node.
type claimNeeds struct {
	refused string
	// wanted have yet to be allocated, and names are the pod's names for them.
	wanted []resourcev1.DeviceClaim
	names  []string
	// where is where those that are allocated can be used.
	where planner.Selector
	// Pods that share a claim with no allocation go to one node. The first of them wants the devices, and the others follow it.
	leads, follows []string
}

// resourceClaims answers what pods' claims need.
type resourceClaims struct {
	ignored   bool
	claims    map[types.NamespacedName]*resourcev1.ResourceClaim
	templates map[types.NamespacedName]*resourcev1.ResourceClaimTemplate
	// users are the pods that name a claim in their spec, and that run or want a node, by name.
	users map[*resourcev1.ResourceClaim][]*corev1.Pod
	// ledByFuture are the claims whose first user is a pod that does not exist yet. Only addFuture reads or changes it.
	ledByFuture map[*resourcev1.ResourceClaim]bool
}

func resourceClaimsOf(objects *Objects, ignored bool) *resourceClaims {
	r := &resourceClaims{
		ignored: ignored, claims: make(map[types.NamespacedName]*resourcev1.ResourceClaim, len(objects.ResourceClaims)),
		templates: map[types.NamespacedName]*resourcev1.ResourceClaimTemplate{},
		users:     map[*resourcev1.ResourceClaim][]*corev1.Pod{}, ledByFuture: map[*resourcev1.ResourceClaim]bool{},
	}
	for _, template := range objects.ResourceClaimTemplates {
		r.templates[types.NamespacedName{Namespace: template.Namespace, Name: template.Name}] = template
	}
	for _, claim := range objects.ResourceClaims {
		r.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
	}
	for i := 0; i < len(objects.Pods) && len(r.claims) > 0; i++ {
		pod := objects.Pods[i]
		for _, ref := range pod.Spec.ResourceClaims {
			uses := !kube.IsFinished(pod) && pod.DeletionTimestamp == nil && (pod.Spec.NodeName != "" || kube.WantsNode(pod))
			if claim := r.claim(pod, ref.ResourceClaimName); claim != nil && uses {
				r.users[claim] = append(r.users[claim], pod)
			}
		}
	}
	for _, users := range r.users {
		slices.SortFunc(users, byName)
	}
	return r
}

func (r *resourceClaims) claim(pod *corev1.Pod, name *string) *resourcev1.ResourceClaim {
	if name == nil {
		return nil
	}
	return r.claims[types.NamespacedName{Namespace: pod.Namespace, Name: *name}]
}

// needsOf reads the claims of a pod that exists.
func (r *resourceClaims) needsOf(pod *corev1.Pod) *claimNeeds {
	return r.read(pod, func(claim *resourcev1.ResourceClaim) bool {
		return len(r.users[claim]) == 0 || r.users[claim][0] == pod
	})
}

// needsOfFuture reads the claims of the next pod that is made from a template.
func (r *resourceClaims) needsOfFuture(pod *corev1.Pod) *claimNeeds {
	return r.read(pod, func(claim *resourcev1.ResourceClaim) bool {
		isFirst := len(r.users[claim]) == 0 && !r.ledByFuture[claim]
		r.ledByFuture[claim] = true
		return isFirst
	})
}

func (r *resourceClaims) read(pod *corev1.Pod, isFirstUser func(*resourcev1.ResourceClaim) bool) *claimNeeds {
	switch {
	case len(pod.Spec.ResourceClaims) == 0:
		return nil
	case r.ignored:
		return &claimNeeds{refused: "has resource claims, and --ignore-dra-requests is set"}
	}
	needs := &claimNeeds{}
	for _, ref := range pod.Spec.ResourceClaims {
		switch claim := r.claim(pod, ref.ResourceClaimName); {
		case ref.ResourceClaimName == nil:
			r.addGenerated(needs, pod, ref)
		case claim == nil || claim.DeletionTimestamp != nil && claim.Status.Allocation == nil:
			needs.refuse("ResourceClaim", *ref.ResourceClaimName)
		case claim.Status.Allocation == nil && isFirstUser(claim):
			needs.want(ref.Name, &claim.Spec)
			needs.leads = append(needs.leads, claim.Name)
		case claim.Status.Allocation == nil:
			needs.follows = append(needs.follows, claim.Name)
		case claim.Status.Allocation.NodeSelector != nil && pod.Spec.NodeName != "" && len(r.users[claim]) == 1:
			// Kubernetes frees the claim when its only user ends, so the next pod may get other devices.
			needs.want(ref.Name, &claim.Spec)
		default:
			needs.use(ref.Name, claim.Status.Allocation)
		}
	}
	return needs
}

// addGenerated follows the claim of a pod that waits for a node. The successor of a running pod gets a new one from the template.
func (r *resourceClaims) addGenerated(needs *claimNeeds, pod *corev1.Pod, ref corev1.PodResourceClaim) {
	var claim *resourcev1.ResourceClaim
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name == ref.Name && pod.Spec.NodeName == "" {
			claim = r.claim(pod, status.ResourceClaimName)
		}
	}
	name := *cmp.Or(ref.ResourceClaimTemplateName, new(""))
	switch template := r.templates[types.NamespacedName{Namespace: pod.Namespace, Name: name}]; {
	case claim != nil && claim.Status.Allocation != nil:
		needs.use(ref.Name, claim.Status.Allocation)
	case claim != nil:
		needs.want(ref.Name, &claim.Spec)
	case template != nil:
		needs.want(ref.Name, &template.Spec.Spec)
	default:
		needs.refuse("ResourceClaimTemplate", name)
	}
}

func (n *claimNeeds) refuse(kind, name string) {
	n.refused = cmp.Or(n.refused, fmt.Sprintf("uses %s %s, which does not exist or cannot be read", kind, name))
}

func (n *claimNeeds) want(name string, spec *resourcev1.ResourceClaimSpec) {
	if len(spec.Devices.Requests) > 0 {
		n.wanted = append(n.wanted, resourcev1.DeviceClaim{Requests: spec.Devices.Requests, Constraints: spec.Devices.Constraints})
		n.names = append(n.names, name)
	}
}

func (n *claimNeeds) use(name string, allocation *resourcev1.AllocationResult) {
	if allocation.NodeSelector != nil {
		n.where = append(n.where, planner.Clause{Source: "the allocated resource claim " + name, AnyOf: nodeTerms(allocation.NodeSelector)})
	}
}

// addTo gives a class all but the wanted devices, which depend on the nodes.
func (n *claimNeeds) addTo(class *planner.Class) {
	const prefix, first = "resourceclaim/", "first-user"
	class.Refused, class.Needs = cmp.Or(class.Refused, n.refused), n.where
	for _, claim := range n.leads {
		addLabel(class, prefix+claim, first)
	}
	for _, claim := range n.follows {
		class.Topology.Affinity = append(class.Topology.Affinity, planner.PodTerm{Key: corev1.LabelHostname, Pods: planner.PodSelector{
			Namespaces: []string{class.Workload.Namespace}, Labels: planner.Term{is(prefix+claim, first)},
			Text: "the first pod that shares ResourceClaim " + class.Workload.Namespace + "/" + claim,
		}})
	}
}

func (f *fingerprint) claims(n *claimNeeds) {
	f.text("claims", n.refused)
	f.text(n.names...)
	for i := range n.wanted {
		f.message(&n.wanted[i])
	}
	f.selector(n.where)
	for _, names := range [...][]string{n.leads, n.follows} {
		f.number(int64(len(names)))
		f.text(names...)
	}
}
