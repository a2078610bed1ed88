package snapshot

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/joiner-autoscaler/joiner/internal/planner"
)

func TestEqualNamespaceSelectorsShareTheirAnswer(t *testing.T) {
	var objects []*corev1.Namespace
	for name, tier := range map[string]string{"a": "gold", "b": "gold", "c": "free", "d": "test"} {
		objects = append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"tier": tier}}})
	}
	all := newNamespaces(objects, nil)
	for want, selector := range map[string]planner.Term{
		"a b":   {is("tier", "gold")},
		"a b c": {is("tier", "free", "gold")},
		"b":     {is("tier", "gold"), is(corev1.LabelMetadataName, "b", "c")},
		"c d":   {{Key: "tier", Operator: planner.NotIn, Values: []string{"gold"}}},
	} {
		first, second := all.selected(nil, selector), all.selected(nil, selector)
		if strings.Join(first, " ") != want {
			t.Errorf("%s selects %q, want %s", selector, first, want)
		} else if &first[0] != &second[0] {
			t.Errorf("%s is answered anew each time", selector)
		}
	}
}
