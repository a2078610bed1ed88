package userdata_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"strings"
	"testing"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/userdata"
)

const nodeConfigHead = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig"

func TestANodeConfigThatNodeadmWouldRejectIsAnError(t *testing.T) {
	spec := func(text string) string { return nodeConfigHead + "\nspec: " + text }
	second := func(headers, body string) string {
		return "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/x-shellscript\n\nspec: 1\n" +
			"--B\nContent-Type: application/node.eks.aws; charset=utf-8\n" + headers + "\n" + body + "\n--B--\n"
	}
	packed := func(text string) string {
		var buffer bytes.Buffer
		writer := gzip.NewWriter(&buffer)
		if _, err := io.WriteString(writer, text); errors.Join(err, writer.Close()) != nil {
			t.Fatal("cannot compress")
		}
		return base64.StdEncoding.EncodeToString(buffer.Bytes())
	}
	const printable = "Content-Transfer-Encoding: quoted-printable\n"
	for name, tc := range map[string]struct{ own, want string }{
		"settings of every shape": {spec(`{featureGates: {FastImagePull: true}, cluster: {certificateAuthority: Q0E=, enableOutpost: false},
  containerd: {config: "a = 1", baseRuntimeSpec: {process: {}}}, kubelet: {config: {a: [1]}, flags: [--v=2], maxPodsExpression: "9"},
  instance: {environment: {default: {A: b}}, network: {domains: [a]}, localStorage: {disabledMounts: [PodLogs]}}}`), ""},
		"a field of a newer nodeadm": {spec(`{newer: [1], Kubelet: 1}`), ""},
		"compressed":                 {second("", packed(spec("{}"))), ""},
		"quoted-printable":           {second(printable, "apiVersion: node.eks.aws/v1alpha1\nkind: Node=\nConfig"), ""},
		"keys in another case":       {second("", "apiversion: node.eks.aws/v1alpha1\nKind: NodeConfig"), ""},
		"no kind":                    {"apiVersion: node.eks.aws/v1alpha1\nspec: {}", "kind: NodeConfig"},
		"no apiVersion":              {"kind: NodeConfig", "apiVersion: node.eks.aws/v1alpha1"},
		"flags as one string":        {spec(`{kubelet: {flags: --token=hunter2}}`), "spec.kubelet.flags must be a list"},
		"containerd as a table":      {spec(`{containerd: {config: {a: hunter2}}}`), "spec.containerd.config must be a string"},
		"a number in an environment": {spec(`{instance: {environment: {default: {PIN: 1234}}}}`), "must be a string"},
		"a certificate as PEM":       {spec(`{cluster: {certificateAuthority: "--hunter2"}}`), "base64"},
		"in a later part":            {second("", spec(`{featureGates: {A: "on"}}`)), "part 2"},
		"compressed, with no kind":   {second("", packed("spec: {}")), "kind: NodeConfig"},
		"not YAML":                   {second("", "{hunter2"), "not valid YAML"},
	} {
		in := given(t, awsv1.FamilyAL2023, "", tc.own)
		_, err := userdata.Render(&in.class, in.cluster, in.node)
		switch {
		case err == nil && tc.want == "":
		case err == nil, tc.want == "", !strings.Contains(err.Error(), tc.want):
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		case strings.Contains(err.Error(), "hunter2"), strings.Contains(err.Error(), "1234"):
			t.Errorf("%s: the error quotes a value: %v", name, err)
		}
	}
}
