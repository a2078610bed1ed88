package explain

import (
	"strings"
	"testing"
)

func TestWhyANodeIsReplacedOrNot(t *testing.T) {
	const atLimit = "replicas: 1, limits: {nodes: 1}"
	tests := map[string]struct {
		pool, node, condition string
		gate                  bool
		summary, finding      string
	}{
		"unhealthy": {condition: "Unhealthy", summary: "can go as Unhealthy"},
		"do-not-repair": {
			node: `annotations: {karpenter.sh/do-not-repair: "true"}`, condition: "Unhealthy", summary: "stays", finding: "do-not-repair",
		},
		"no budget for repair": {
			pool: "disruption: {budgets: [{nodes: '0', reasons: [Unhealthy]}]}", condition: "Unhealthy", summary: "stays", finding: "no Unhealthy node",
		},
		"unhealthy, at the limit": {pool: atLimit, condition: "Unhealthy", gate: true, summary: "stays", finding: "TerminateFirstRepair"},
		"drifted, at the limit":   {pool: atLimit, condition: "Drifted", summary: "stays", finding: "TerminateFirstDrift"},
		"with the gate":           {pool: atLimit, condition: "Drifted", gate: true, summary: "can go as Drifted before its replacement is launched"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			in := inputOf(t, read(t, general(tc.pool), largeNode("n1", "", tc.node), replica("web", "", "cpu: 7", "nodeName: n1"),
				claim("n1", "", "requirements: []", condition(tc.condition, "True", "it has a fault"))))
			in.Options.Gates.TerminateFirstDrift = tc.gate
			e := explained(t, in, "node/n1")
			var messages []string
			for _, finding := range e.Findings {
				messages = append(messages, finding.Message)
			}
			findings := strings.Join(messages, "\n")
			if e.Summary != tc.summary || !strings.Contains(findings, tc.finding) || tc.finding == "" && findings != "" {
				t.Errorf("it %s, with the findings %q", e.Summary, findings)
			}
		})
	}
}
