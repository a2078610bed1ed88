package userdata_test

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	awsv1 "github.com/joiner-autoscaler/joiner/api/aws/v1"
	"github.com/joiner-autoscaler/joiner/internal/provider/aws/userdata"
)

const (
	everyKubeletSetting = `
instanceStorePolicy: RAID0
kubelet: {podsPerCore: 8, kubeReserved: {memory: 1Gi, cpu: "1"}, systemReserved: {pid: "99"}, evictionHard: {memory.available: 5%},
  evictionSoft: {nodefs.available: 1Gi}, evictionSoftGracePeriod: {nodefs.available: 1m}, evictionMaxPodGracePeriod: 30,
  imageGCHighThresholdPercent: 80, imageGCLowThresholdPercent: 50, cpuCFSQuota: false}`
	everyFlag = `--node-labels="karpenter.sh/do-not-sync-taints=true,team=web" --register-with-taints="gpu=yes:NoSchedule,karpenter.sh/unregistered:NoExecute"` +
		` --max-pods=29 --pods-per-core=8 --system-reserved="pid=99" --kube-reserved="cpu=1,memory=1Gi" --eviction-hard="memory.available<5%"` +
		` --eviction-soft="nodefs.available<1Gi" --eviction-soft-grace-period="nodefs.available=1m0s" --eviction-max-pod-grace-period=30` +
		` --image-gc-high-threshold=80 --image-gc-low-threshold=50 --cpu-cfs-quota=false`
)

type input struct {
	class   awsv1.EC2NodeClassSpec
	cluster userdata.Cluster
	node    userdata.Node
}

func given(t *testing.T, family awsv1.AMIFamily, spec, own string) *input {
	t.Helper()
	gpu := corev1.Taint{Key: "gpu", Value: "yes", Effect: corev1.TaintEffectNoSchedule}
	in := &input{
		class: awsv1.EC2NodeClassSpec{AMIFamily: family, UserData: own},
		cluster: userdata.Cluster{
			Name: "prod", Endpoint: "https://api.example", CABundle: "Q0E=",
			ServiceCIDR: "10.100.0.0/16", DNS: netip.MustParseAddr("10.100.0.10"),
		},
		node: userdata.Node{
			Labels: map[string]string{"team": "web", "node-role.kubernetes.io/web": "", "k8s.io/x": "y"},
			Taints: []corev1.Taint{gpu, gpu}, MaxPods: 29,
		},
	}
	if err := yaml.UnmarshalStrict([]byte(spec), &in.class); err != nil {
		t.Fatal(err)
	}
	return in
}

func (in *input) render(t *testing.T) string {
	t.Helper()
	text, err := userdata.Render(&in.class, in.cluster, in.node)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

type part struct{ Type, Body string }

// parts reads a document as nodeadm does.
func parts(t *testing.T, document string) []part {
	t.Helper()
	message, err := mail.ReadMessage(strings.NewReader(document))
	if err != nil {
		t.Fatal(err)
	}
	_, params, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	var all []part
	for reader := multipart.NewReader(message.Body, params["boundary"]); ; {
		next, err := reader.NextPart()
		if errors.Is(err, io.EOF) {
			return all
		}
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(next)
		if err != nil {
			t.Fatal(err)
		}
		mediaType, _, _ := mime.ParseMediaType(next.Header.Get("Content-Type"))
		all = append(all, part{mediaType, strings.TrimRight(string(body), "\n")})
	}
}

func TestAL2023NodeConfig(t *testing.T) {
	got := parts(t, given(t, awsv1.FamilyAL2023, "{instanceStorePolicy: RAID0, kubelet: {evictionHard: {memory.available: 5%}}}",
		"").render(t))
	want := []part{{"application/node.eks.aws", `apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster:
    apiServerEndpoint: https://api.example
    certificateAuthority: Q0E=
    cidr: 10.100.0.0/16
    name: prod
  instance:
    localStorage:
      strategy: RAID0
  kubelet:
    config:
      clusterDNS:
      - 10.100.0.10
      evictionHard:
        memory.available: 5%
      maxPods: 29
      registerWithTaints:
      - effect: NoSchedule
        key: gpu
        value: "yes"
      - effect: NoExecute
        key: karpenter.sh/unregistered
    flags:
    - --node-labels="karpenter.sh/do-not-sync-taints=true,team=web"`}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTheUsersPartsComeFirst(t *testing.T) {
	const (
		shell    = "text/x-shellscript"
		twoParts = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n--B\nContent-Type: text/cloud-config\n\na: 1\n--B\nContent-Type: text/x-shellscript\n\necho hi"
	)
	both := []part{{"text/cloud-config", "a: 1"}, {shell, "echo hi"}}
	tests := map[string]struct {
		own  string
		want []part
	}{
		"only white space":            {" \n", []part{}},
		"a script":                    {"echo hi", []part{{shell, "echo hi"}}},
		"a script that is YAML too":   {"echo note: hi", []part{{shell, "echo note: hi"}}},
		"a script saved on Windows":   {"\ufeff\r\n#!/bin/sh\r\necho hi\r\n", []part{{shell, "#!/bin/sh\necho hi"}}},
		"a script with our boundary":  {"cat <<E\n--//\n--//--\nE", []part{{shell, "cat <<E\n--//\n--//--\nE"}}},
		"a NodeConfig":                {nodeConfigHead, []part{{"application/node.eks.aws", nodeConfigHead}}},
		"cloud-config":                {"#cloud-config\nruncmd: [ls]", []part{{"text/cloud-config", "#cloud-config\nruncmd: [ls]"}}},
		"MIME":                        {"\n" + twoParts + "\n--B--\n", both},
		"MIME with CRLF":              {strings.ReplaceAll(twoParts+"\n--B--\n", "\n", "\r\n"), both},
		"MIME that is never closed":   {twoParts, both},
		"MIME closed without dashes":  {twoParts + "\n--B", both},
		"the same, and a line ending": {twoParts + "\n--B\n", both},
		"MIME of one part":            {"Content-Type: text/cloud-boothook\n\necho hi", []part{{"text/cloud-boothook", "echo hi"}}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			got := parts(t, given(t, awsv1.FamilyAL2023, "", tc.own).render(t))
			if diff := cmp.Diff(tc.want, got[:len(got)-1]); diff != "" {
				t.Error(diff)
			}
			if last := got[len(got)-1]; !strings.Contains(last.Body, "name: prod") || strings.Contains(last.Body, "instance:") {
				t.Errorf("the last part is %q", last)
			}
		})
	}
}

func TestAL2PassesEachValueAsOneArgument(t *testing.T) {
	in := given(t, awsv1.FamilyAL2, everyKubeletSetting, "")
	in.cluster.Name, in.cluster.DNS = "it's $HOME", netip.MustParseAddr("fd00::a")
	_, arguments, _ := strings.Cut(parts(t, in.render(t))[0].Body, "/etc/eks/bootstrap.sh")
	out, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n'`+arguments).Output()
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"it's $HOME", "--apiserver-endpoint", "https://api.example", "--b64-cluster-ca", "Q0E=", "--ip-family",
		"ipv6", "--dns-cluster-ip", "fd00::a",
		"--use-max-pods", "false", "--kubelet-extra-args", everyFlag, "--local-disks", "raid0", "",
	}
	if diff := cmp.Diff(want, strings.Split(string(out), "\n")); diff != "" {
		t.Error(diff)
	}
}

func TestWindows(t *testing.T) {
	want := "<powershell>\nNew-Item a\n" + `& "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1" -EKSClusterName 'a''b’’c' -APIServerEndpoint 'https://api.example'` +
		` -Base64ClusterCA 'Q0E=' -KubeletExtraArgs '` + everyFlag + "' -DNSClusterIP '10.100.0.10'\n</powershell>\n"
	for _, own := range []string{"New-Item a", "<powershell>New-Item a</powershell>\n"} {
		in := given(t, awsv1.FamilyWindows2022, everyKubeletSetting, own)
		in.cluster.Name = "a'b’c"
		if diff := cmp.Diff(want, in.render(t)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestBottlerocket(t *testing.T) {
	got := given(t, awsv1.FamilyBottlerocket, everyKubeletSetting, `
[settings.kubernetes]
cluster-name = "other"
setting-of-tomorrow = 30
node-labels = {team = "db", rack = "7"}
node-taints = {old = [":NoSchedule"]}
eviction-hard = {"pid.available" = "1%"}
[settings.host-containers.admin]
enabled = true`).render(t)
	want := `
settings.host-containers.admin.enabled = true
[settings.bootstrap-commands.000-mount-instance-storage]
mode = "always"
essential = true
commands = [["apiclient", "ephemeral-storage", "init"], ["apiclient", "ephemeral-storage", "bind", "--dirs", "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods"]]
[settings.kubernetes]
cluster-name = "prod"
api-server = "https://api.example"
cluster-certificate = "Q0E="
cluster-dns-ip = "10.100.0.10"
setting-of-tomorrow = 30
max-pods = 29
node-labels = {team = "web", rack = "7", "karpenter.sh/do-not-sync-taints" = "true"}
node-taints = {gpu = ["yes:NoSchedule"], "karpenter.sh/unregistered" = [":NoExecute"]}
kube-reserved = {cpu = "1", memory = "1Gi"}
system-reserved = {pid = "99"}
eviction-hard = {"memory.available" = "5%"}
eviction-soft = {"nodefs.available" = "1Gi"}
eviction-soft-grace-period = {"nodefs.available" = "1m0s"}
eviction-max-pod-grace-period = 30
image-gc-high-threshold-percent = "80"
image-gc-low-threshold-percent = "50"
cpu-cfs-quota-enforced = false`
	var gotTable, wantTable map[string]any
	if err := errors.Join(toml.Unmarshal([]byte(got), &gotTable), toml.Unmarshal([]byte(want), &wantTable)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(wantTable, gotTable); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyOlderBottlerocketIsToldWhichFoldersToMove(t *testing.T) {
	for _, tc := range []struct {
		version, image string
		told           bool
	}{
		{"v1.45.9", "", true},
		{"v1.46.0", "", false},
		{"latest", "bottlerocket-aws-k8s-1.33-x86_64-v1.100.0-c0ffee", false},
		{"latest", "our-image-v9.0.0", true},
	} {
		in := given(t, "", "{instanceStorePolicy: RAID0, amiSelectorTerms: [{alias: bottlerocket@"+tc.version+"}]}", "")
		in.node.ImageName = tc.image
		if told := strings.Contains(in.render(t), "--dirs"); told != tc.told {
			t.Errorf("%s, %q: --dirs passed: %t", tc.version, tc.image, told)
		}
	}
}

func TestCustomIsUnchanged(t *testing.T) {
	const own = "anything\r\n"
	if got := given(t, awsv1.FamilyCustom, everyKubeletSetting, own).render(t); got != own {
		t.Errorf("got %q", got)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	badLabel, badTaint := given(t, awsv1.FamilyAL2, "", ""), given(t, awsv1.FamilyWindows2019, "", "")
	badLabel.node.Labels["team"] = `web" --v="9`
	badTaint.node.Taints[0].Value = "it's"
	for want, in := range map[string]*input{
		`label "team"`:                        badLabel,
		`taint "gpu"`:                         badTaint,
		"spec.kubelet.clusterDNS":             given(t, awsv1.FamilyAL2, "kubelet: {clusterDNS: [dns.example]}", ""),
		"evictionSoftGracePeriod.a":           given(t, awsv1.FamilyAL2, "kubelet: {evictionSoftGracePeriod: {a: soon}}", ""),
		"needs: line 2":                       given(t, awsv1.FamilyBottlerocket, "", "#!/bin/sh\necho hi"),
		"settings.kubernetes must be a table": given(t, awsv1.FamilyBottlerocket, "", "settings.kubernetes = 1"),
		"its boundary, --A": given(t, awsv1.FamilyAL2, "",
			"Content-Type: multipart/mixed; boundary=A\n\n--B\n\necho hi\n--B--"),
		"one PowerShell script": given(t, awsv1.FamilyWindows2025, "", "<powershell>a</powershell><persist>true</persist>"),
		"EC2 takes 16384":       given(t, awsv1.FamilyAL2023, "", strings.Repeat("x", 16000)),
	} {
		if _, err := userdata.Render(&in.class, in.cluster, in.node); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestKarpentersExamplesKeepTheirText(t *testing.T) {
	paths, _ := filepath.Glob("../../../../../shared/corpus/v1/*.yaml")
	if len(paths) == 0 {
		t.Skip("Karpenter's examples are not part of this repository; put them in ../shared/corpus to run this")
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for document := range strings.SplitSeq(string(text), "\n---\n") {
			var class awsv1.EC2NodeClass
			if yaml.Unmarshal([]byte(document), &class) != nil || class.Kind != awsv1.Kind {
				continue
			}
			in := given(t, "", "", "")
			in.class = class.Spec
			got := in.render(t)
			for line := range strings.Lines(class.Spec.UserData) {
				// Boundaries are replaced, and TOML is written again.
				if line = strings.TrimSpace(line); !strings.Contains(got, line) && !strings.Contains(line, "BOUNDARY") &&
					class.Spec.Family() != awsv1.FamilyBottlerocket {
					t.Errorf("%s lost the line %q", path, line)
				}
			}
		}
	}
}
