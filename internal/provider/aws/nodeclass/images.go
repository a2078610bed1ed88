package nodeclass

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/log"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/account"
)

const (
	// aliasTTL is long, so that most clusters never use a release that AWS recalls within a day.
	aliasTTL     = 24 * time.Hour
	parameterTTL = 5 * time.Minute
	// deprecatedTTL is how long a latest image is kept once it has been deprecated.
	deprecatedTTL = 30 * time.Minute
)

type parameter struct {
	image string
	read  time.Time
}

// offer is an image for one audience.
type offer struct {
	account.Image
	audience audience
}

func (o offer) competesWith(other offer) bool {
	return o.Arch == other.Arch && o.audience == other.audience
}

func (r *Reconciler) resolveImages(ctx context.Context, class *awsv1.EC2NodeClass) (*refusal, error) {
	kubernetes, err := r.ControlPlane.Version(ctx)
	if err != nil {
		return nil, err
	}
	var offers []offer
	nothing := "spec.amiSelectorTerms match no available x86_64 or arm64 image in " + r.Account.Region
	family, release, aliased := class.Spec.Alias()
	if why := unsupported(family, kubernetes); why != "" {
		return &refusal{"UnsupportedAlias", why}, nil
	}
	if aliased {
		nothing = fmt.Sprintf("AWS has no %s image of version %s for Kubernetes %s in %s, or the account's Allowed AMIs setting hides it",
			family, release, kubernetes, r.Account.Region)
		offers, err = r.aliasOffers(ctx, class, sources(family, release, kubernetes))
	} else {
		offers, err = r.termOffers(ctx, class.Spec.AMISelectorTerms)
	}
	if err != nil {
		return nil, err
	}
	class.Status.AMIs = best(offers, family)
	if len(offers) == 0 {
		return &refusal{"AMINotFound", nothing}, nil
	}
	return nil, nil
}

// imageIn returns the image that a parameter names, if it exists and names one.
// Any other failure is an error: a shorter list of images would look like drift.
func (r *Reconciler) imageIn(ctx context.Context, name string, life time.Duration) (parameter, error) {
	if known, ok := r.parameters.Get(name); ok {
		return known, nil
	}
	value, err := r.Account.Parameter(ctx, name)
	if err != nil {
		return parameter{}, fmt.Errorf("reading %s: %w", name, err)
	}
	value = strings.TrimSpace(value)
	if !strings.HasPrefix(value, "ami-") {
		value, life = "", Period/2
	}
	found := parameter{value, r.Clock.Now()}
	r.parameters.Set(name, found, life)
	return found, nil
}

// FollowsLatest reports whether the NodeClass's images change with AWS's releases.
func FollowsLatest(class *awsv1.EC2NodeClass) bool {
	_, release, _ := class.Spec.Alias()
	return release == latest
}

func (r *Reconciler) aliasOffers(ctx context.Context, class *awsv1.EC2NodeClass, sources []source) ([]offer, error) {
	values := make([]parameter, len(sources))
	terms := make([]awsv1.AMISelectorTerm, len(sources))
	for i, source := range sources {
		var err error
		if values[i], err = r.imageIn(ctx, source.parameter, aliasTTL); err != nil {
			return nil, err
		}
		terms[i].ID = values[i].image
	}
	images, err := r.Account.Images(ctx, terms, r.Clock.Now())
	if err != nil {
		return nil, err
	}
	var offers []offer
	var hidden []audience
	moving := FollowsLatest(class)
	for i, source := range sources {
		at := slices.IndexFunc(images, func(image account.Image) bool { return image.ID == values[i].image })
		if at < 0 && moving && values[i].image != "" {
			log.FromContext(ctx).Info("EC2 does not show an alias's latest image, which is too new or hidden by Allowed AMIs",
				"image", values[i].image, "parameter", source.parameter)
			r.parameters.Delete(source.parameter)
			hidden = append(hidden, source.serves...)
		}
		if at < 0 {
			continue
		}
		if moving && images[at].Deprecated && r.Clock.Since(values[i].read) > deprecatedTTL {
			r.parameters.Delete(source.parameter)
		}
		for _, audience := range source.serves {
			offers = append(offers, offer{images[at], audience})
		}
	}
	if len(hidden) == 0 || !Holds(class, awsv1.ConditionAMIs) {
		return offers, nil
	}
	return r.withEarlierImages(ctx, class, offers, hidden)
}

// withEarlierImages adds the images in the status that serve an audience whose latest is hidden, if EC2 still shows them.
func (r *Reconciler) withEarlierImages(ctx context.Context, class *awsv1.EC2NodeClass, offers []offer, hidden []audience) ([]offer, error) {
	terms := make([]awsv1.AMISelectorTerm, len(class.Status.AMIs))
	for i, image := range class.Status.AMIs {
		terms[i].ID = image.ID
	}
	images, err := r.Account.Images(ctx, terms, r.Clock.Now())
	for _, image := range images {
		for _, audience := range hidden {
			earlier := offer{image, audience}
			requirements := audience.requirements(image.Arch, class.Spec.Family())
			served := func(ami awsv1.AMI) bool {
				return ami.ID == image.ID && equality.Semantic.DeepEqual(ami.Requirements, requirements)
			}
			if slices.ContainsFunc(class.Status.AMIs, served) && !slices.ContainsFunc(offers, earlier.competesWith) {
				offers = append(offers, earlier)
			}
		}
	}
	return offers, err
}

func (r *Reconciler) termOffers(ctx context.Context, terms []awsv1.AMISelectorTerm) ([]offer, error) {
	terms = slices.Clone(terms)
	for i, term := range terms {
		if term.SSMParameter != "" && term.ID == "" {
			value, err := r.imageIn(ctx, term.SSMParameter, parameterTTL)
			if err != nil {
				return nil, err
			}
			terms[i] = awsv1.AMISelectorTerm{ID: value.image}
		}
	}
	images, err := r.Account.Images(ctx, terms, r.Clock.Now())
	offers := make([]offer, len(images))
	for i, image := range images {
		offers[i] = offer{image, anyType}
	}
	return offers, err
}

// best keeps one image for each architecture and audience, and lists them newest first.
func best(offers []offer, family awsv1.AMIFamily) []awsv1.AMI {
	outranks := func(a, b offer) bool {
		if a.Deprecated != b.Deprecated {
			return b.Deprecated
		}
		return cmp.Or(a.Created.Compare(b.Created), strings.Compare(a.Name, b.Name)) > 0
	}
	var kept []offer
	for _, o := range offers {
		if at := slices.IndexFunc(kept, o.competesWith); at < 0 {
			kept = append(kept, o)
		} else if outranks(o, kept[at]) {
			kept[at] = o
		}
	}
	slices.SortStableFunc(kept, func(a, b offer) int { return cmp.Or(b.Created.Compare(a.Created), strings.Compare(a.ID, b.ID)) })
	var amis []awsv1.AMI
	for _, o := range kept {
		amis = append(amis, awsv1.AMI{ID: o.ID, Name: o.Name, Deprecated: o.Deprecated, Requirements: o.audience.requirements(o.Arch, family)})
	}
	return amis
}
