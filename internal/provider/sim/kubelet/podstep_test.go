package kubelet

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

func TestNextStep(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	type (
		pod         = corev1.Pod
		simInstance = joinerv1.SimInstance
		edit        func(*pod, *simInstance)
	)
	running := func(p *pod, _ *simInstance) { p.Status = *statusOf(p, corev1.PodRunning, true, now.Add(-time.Minute)) }
	annotated := func(key, value string) edit {
		return func(p *pod, _ *simInstance) { p.Annotations = map[string]string{key: value} }
	}
	deleted := func(p *pod, _ *simInstance) {
		p.DeletionTimestamp, p.DeletionGracePeriodSeconds = new(metav1.NewTime(now.Add(30*time.Second))), new(int64(30))
	}
	job := func(p *pod, _ *simInstance) {
		p.Spec.RestartPolicy, p.Finalizers = corev1.RestartPolicyNever, []string{"job"}
	}
	waited := func(p *pod, _ *simInstance) { p.Status = *statusOf(p, corev1.PodPending, false, now.Add(-time.Minute)) }
	stopped := func(p *pod, _ *simInstance) { p.Status = *statusOf(p, corev1.PodFailed, false, now) }
	hostNetwork := func(p *pod, _ *simInstance) { p.Spec.HostNetwork = true }
	unreachable := func(_ *pod, m *simInstance) { m.Spec.Unreachable = true }
	booting := func(_ *pod, m *simInstance) { m.Spec.ReadyAt = metav1.NewMicroTime(now.Add(time.Second)) }
	gated := func(p *pod, _ *simInstance) { p.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "lb"}} }
	badImage := func(_ *pod, m *simInstance) { m.Spec.Fault = joinerv1.PodsNeverReady }
	daemon := func(p *pod, _ *simInstance) {
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet"}}
	}
	broken := annotated(joinerv1.SimStartTimeAnnotation, joinerv1.SimNever)
	markedUnready := func(p *pod, _ *simInstance) { setCondition(&p.Status, corev1.PodReady, false, "", now) }
	runs := func(containers ...corev1.Container) edit {
		return func(p *pod, _ *simInstance) { p.Spec.Containers = containers }
	}
	probed := func(image string, probe corev1.Probe) corev1.Container {
		return corev1.Container{Image: image, ReadinessProbe: &probe}
	}
	hooked := func(hook corev1.LifecycleHandler) corev1.Container {
		return corev1.Container{Lifecycle: &corev1.Lifecycle{PreStop: &hook}}
	}
	sleeps := func(seconds int64) corev1.Container {
		return hooked(corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}})
	}
	execs := func(command ...string) edit {
		return runs(hooked(corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: command}}))
	}
	sidecar := func(p *pod, _ *simInstance) {
		p.Spec.InitContainers = []corev1.Container{sleeps(20)}
		p.Spec.InitContainers[0].RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	const pause = "localhost:5000/k8s/pause:3.10@sha256:0a"

	type outcome struct {
		phase         corev1.PodPhase
		ready, remove bool
		recheck       time.Duration
	}
	tests := map[string]struct {
		edits []edit
		want  outcome
	}{
		"a new pod starts":            {want: outcome{phase: corev1.PodRunning, ready: true}},
		"a running pod is left alone": {edits: []edit{running}},
		"it waits for its Node":       {[]edit{booting}, outcome{phase: corev1.PodPending, recheck: time.Second}},
		"unless on the host network":  {[]edit{booting, hostNetwork}, outcome{phase: corev1.PodRunning, ready: true}},
		"its start time counts from the end of that wait": {
			[]edit{waited, annotated(joinerv1.SimStartTimeAnnotation, "5s")}, outcome{phase: corev1.PodRunning, recheck: 5 * time.Second},
		},
		"a slow pod runs before it is Ready": {
			[]edit{annotated(joinerv1.SimStartTimeAnnotation, "5s")}, outcome{phase: corev1.PodRunning, recheck: 5 * time.Second},
		},
		"a closed gate keeps it from Ready": {[]edit{gated}, outcome{phase: corev1.PodRunning}},
		"and is reported once":              {edits: []edit{gated, running}},
		"a broken pod is never Ready":       {[]edit{broken}, outcome{phase: corev1.PodRunning}},
		"nor is a pod on a bad image":       {[]edit{badImage}, outcome{phase: corev1.PodRunning}},
		"unless it is a DaemonSet's":        {[]edit{badImage, daemon}, outcome{phase: corev1.PodRunning, ready: true}},
		"readiness comes back":              {[]edit{running, markedUnready}, outcome{phase: corev1.PodRunning, ready: true}},
		"a job's pod succeeds": {
			[]edit{job, running, annotated(joinerv1.SimRunTimeAnnotation, "1m")}, outcome{phase: corev1.PodSucceeded},
		},
		"a server's pod never does": {edits: []edit{running, annotated(joinerv1.SimRunTimeAnnotation, "1m")}},
		"a deleted pod stops":       {[]edit{running, deleted}, outcome{phase: corev1.PodFailed}},
		"and then goes":             {[]edit{running, deleted, stopped}, outcome{remove: true}},
		"a slow one takes its time": {
			[]edit{running, deleted, annotated(joinerv1.SimStopTimeAnnotation, "10s")}, outcome{recheck: 10 * time.Second},
		},
		"but no more than its grace": {
			[]edit{running, deleted, annotated(joinerv1.SimStopTimeAnnotation, "1h")}, outcome{recheck: 30 * time.Second},
		},
		"a probe waits for its delay and its successes": {
			[]edit{runs(probed("web", corev1.Probe{InitialDelaySeconds: 5, SuccessThreshold: 3, PeriodSeconds: 10}))},
			outcome{phase: corev1.PodRunning, recheck: 25 * time.Second},
		},
		"and so does a startup probe": {
			[]edit{runs(corev1.Container{StartupProbe: &corev1.Probe{InitialDelaySeconds: 7}})},
			outcome{phase: corev1.PodRunning, recheck: 7 * time.Second},
		},
		"pause answers no probe":   {[]edit{runs(probed(pause, corev1.Probe{}))}, outcome{phase: corev1.PodRunning}},
		"and is Ready without one": {[]edit{runs(corev1.Container{Image: pause})}, outcome{phase: corev1.PodRunning, ready: true}},
		"another container may answer for it": {
			[]edit{runs(probed(pause, corev1.Probe{}), corev1.Container{Image: "pause/web"})}, outcome{phase: corev1.PodRunning, ready: true},
		},
		"preStop hooks run side by side": {[]edit{running, deleted, runs(sleeps(5), sleeps(8))}, outcome{recheck: 8 * time.Second}},
		"a sidecar's too":                {[]edit{running, deleted, runs(sleeps(5)), sidecar}, outcome{recheck: 20 * time.Second}},
		"a hook may run sleep":           {[]edit{running, deleted, execs("/bin/sleep", "9")}, outcome{recheck: 9 * time.Second}},
		"a script's sleeps add up": {
			[]edit{running, deleted, execs("sh", "-c", "sleep 2.5;quit && sleep 10s")}, outcome{recheck: 12500 * time.Millisecond},
		},
		"a hook ends with the grace":       {[]edit{running, deleted, execs("sleep", "5m")}, outcome{recheck: 30 * time.Second}},
		"other commands take no time":      {[]edit{running, deleted, execs("nosleep", "9")}, outcome{phase: corev1.PodFailed}},
		"a pod that never ran has none":    {[]edit{deleted, runs(sleeps(5))}, outcome{phase: corev1.PodFailed}},
		"an unreachable instance keeps it": {edits: []edit{running, deleted, unreachable}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			p, m := &pod{Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways}}, &simInstance{Status: joinerv1.SimInstanceStatus{Joined: true}}
			for _, edit := range tc.edits {
				edit(p, m)
			}
			step := nextStep(p, nil, m, now)
			got := outcome{remove: step.remove, recheck: step.recheck}
			if step.status != nil {
				got.phase, got.ready = step.status.Phase, isTrue(&pod{Status: *step.status}, corev1.PodReady)
			}
			if got != tc.want {
				t.Errorf("got %+v, want %+v", got, tc.want)
			}
		})
	}
}

func TestAPodIsAdmittedIfTheStartedPodsLeaveRoom(t *testing.T) {
	podOf := func(name, cpu string, phase corev1.PodPhase) corev1.Pod {
		pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name)}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
		}}}}
		if phase != "" {
			pod.Status = *statusOf(&pod, phase, false, time.Now())
		}
		return pod
	}
	allocatable := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourcePods: resource.MustParse("2")}
	tests := map[string]struct {
		others []corev1.Pod
		want   corev1.ResourceName
	}{
		"an exact fit":              {others: []corev1.Pod{podOf("a", "1", corev1.PodRunning)}},
		"too little CPU":            {[]corev1.Pod{podOf("a", "1001m", corev1.PodRunning)}, corev1.ResourceCPU},
		"too many pods":             {[]corev1.Pod{podOf("a", "0", corev1.PodRunning), podOf("b", "0", corev1.PodPending)}, corev1.ResourcePods},
		"finished and unseen pods":  {others: []corev1.Pod{podOf("a", "2", corev1.PodFailed), podOf("b", "2", "")}},
		"a later version of itself": {others: []corev1.Pod{podOf("new", "2", corev1.PodRunning)}},
	}
	for name, tc := range tests {
		if got := lackingResource(new(podOf("new", "1", "")), tc.others, allocatable); got != tc.want {
			t.Errorf("%s: it lacks %q, want %q", name, got, tc.want)
		}
	}
}
