// Package commitments turns an AWS account's Savings Plans and reserved instances into Commitments.
package commitments

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
	karpv1alpha1 "github.com/joiner-autoscaler/joiner/api/karpenter/v1alpha1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/catalog"
)

// Percentages are by the ID of a purchase. The one for the empty ID is the default.
type Percentages map[string]float64

// Options say which part of each purchase a cluster has.
type Options struct {
	// Shares are 100 where none is given.
	Shares Percentages
	// Discounts replace those that follow from AWS's prices. The default is only for Savings Plans.
	Discounts Percentages
}

func (p Percentages) of(id string) (percent float64, given bool) {
	if percent, given = p[id]; !given {
		percent, given = p[""]
	}
	return percent, given
}

func (o Options) share(id string) float64 {
	if percent, given := o.Shares.of(id); given {
		return percent
	}
	return 100
}

// Entry is what became of one purchase. Its texts may quote AWS's, unescaped.
type Entry struct {
	// Title names the purchase.
	Title string
	// Commitment is nil if the purchase is skipped.
	Commitment *joinerv1.Commitment
	// Notes say where the figures come from.
	Notes []string
	// Warnings say why it is skipped, or which figure to check.
	Warnings []string
}

func (e *Entry) note(format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

func (e *Entry) warn(format string, args ...any) {
	e.Warnings = append(e.Warnings, fmt.Sprintf(format, args...))
}

func skipped(title, format string, args ...any) Entry {
	return Entry{Title: title, Warnings: []string{"skipped, because " + fmt.Sprintf(format, args...)}}
}

// purchase is what Savings Plans and reserved instances have in common.
type purchase struct {
	id, state, currency string
}

// Both kinds of purchase have these states.
const (
	stateActive = "active"
	stateQueued = "queued"
)

// whyNot returns the reason to skip a purchase of either kind, or nothing.
func (p purchase) whyNot(region string, options Options) string {
	switch {
	case p.state != stateActive && p.state != stateQueued:
		return "its state is " + p.state
	case p.currency != catalog.Currency(region):
		return fmt.Sprintf("it is in %s, and the prices of %s are in %s", p.currency, region, catalog.Currency(region))
	case options.share(p.id) == 0:
		return "its share is 0%"
	default:
		return ""
	}
}

// entry starts the purchase's Entry. The Commitment's name depends on nothing but the ID, so a later import updates the same object.
func (p purchase) entry(title, prefix string, spec joinerv1.CommitmentSpec) Entry {
	name := prefix + p.id
	if len(validation.IsDNS1123Label(name)) > 0 {
		name = fmt.Sprintf("%s%.16x", prefix, sha256.Sum256([]byte(p.id)))
	}
	e := Entry{Title: title, Commitment: &joinerv1.Commitment{
		TypeMeta:   metav1.TypeMeta{APIVersion: joinerv1.APIVersion, Kind: "Commitment"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": "joiner-commitments-import"}},
		Spec:       spec,
	}}
	if p.state == stateQueued {
		e.note("The purchase is queued. If you cancel it, delete this object.")
	}
	return e
}

func in(key, value string) karpv1alpha1.Requirement {
	return karpv1alpha1.Requirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}
}

// decimal writes a number with at most six places, and no exponent.
func decimal(number float64) string {
	return strconv.FormatFloat(math.Round(number*1e6)/1e6, 'f', -1, 64)
}

func percent(number float64) string { return decimal(number) + "%" }
