package kube

import (
	"strings"
	"testing"
)

func TestSchedulerConfig(t *testing.T) {
	with := func(constraints string) string {
		return "podTopologySpread: {defaultConstraints: [" + constraints + "]}"
	}
	const zones = "maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule"
	for text, tc := range map[string]struct {
		constraints int
		fault       string
	}{
		"":                                      {},
		with("{" + zones + "}"):                 {constraints: 1},
		"# a\n---\n---\n" + with("{"+zones+"}"): {constraints: 1},
		`{"podTopologySpread": {"defaultConstraints": [{"maxSkew": 3, "topologyKey": "a", "whenUnsatisfiable": "ScheduleAnyway"}]}}`: {constraints: 1},
		"config.yaml":                                   {fault: "not as the name of a file"},
		"kind: KubeSchedulerConfiguration":              {fault: `unknown field "kind"`},
		with("{" + zones + "}, {" + zones + "}"):        {fault: "[1]: an earlier constraint"},
		with("{" + zones + ", labelSelector: {}}"):      {fault: "remove labelSelector"},
		with("{" + zones + ", matchLabelKeys: [a]}"):    {fault: "matchLabelKeys"},
		with("{" + zones + ", nodeTaintsPolicy: Obey}"): {fault: "Honor or Ignore"},
		with("{topologyKey: a}"):                        {fault: "maxSkew"},
		with("{maxSkew: 1}"):                            {fault: "topologyKey is needed"},
		with("{maxSkew: 1, topologyKey: a b}"):          {fault: "not a label key"},
		with("{maxSkew: 1, topologyKey: a}"):            {fault: "whenUnsatisfiable"},
	} {
		var config SchedulerConfig
		err := config.Set(text)
		if (err != nil) != (tc.fault != "") || err != nil && !strings.Contains(err.Error(), tc.fault) || len(config.DefaultConstraints) != tc.constraints {
			t.Errorf("%q gives %d constraints and %v, want %+v", text, len(config.DefaultConstraints), err, tc)
		}
	}
}
