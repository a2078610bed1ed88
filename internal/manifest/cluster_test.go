package manifest

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
	"github.com/joiner-autoscaler/joiner/test/scenario"
)

func TestAnObjectIsTheSameFromProtobufAsFromJSON(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", ResourceVersion: "7"},
		Spec:       corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{{Name: "app"}}},
	}
	scenario.AddDetail(&pod.ObjectMeta, &pod.Spec)
	pod.ManagedFields, pod.Status = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}}, scenario.RunningStatus(pod, scenario.Now())
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
	}})
	pod.Spec.InitContainers = []corev1.Container{{
		Name: "init", VolumeMounts: []corev1.VolumeMount{{Name: "data", BindMountOptions: []string{"noexec"}}},
	}}
	template := corev1.PodTemplateSpec{Spec: pod.Spec}
	samples := map[string]runtime.Object{
		"Pod":        pod,
		"Node":       &corev1.Node{ObjectMeta: pod.ObjectMeta, Status: corev1.NodeStatus{Phase: corev1.NodeRunning}},
		"Deployment": &appsv1.Deployment{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{Template: template}},
		"ReplicaSet": &appsv1.ReplicaSet{ObjectMeta: pod.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Template: template}},
	}
	r := newReader()
	for _, k := range r.kinds {
		if !k.isNumerous() {
			continue
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(samples[k.name])
		if err != nil {
			t.Fatal(err)
		}
		source := &document.Object{Unstructured: unstructured.Unstructured{Object: fields}, Origin: "cluster"}
		source.SetGroupVersionKind(k.resource.GroupVersion().WithKind(k.name))
		want, wantErr := r.admit(source)
		got, err := r.admitDecoded(k, samples[k.name].DeepCopyObject())
		if err != nil || wantErr != nil {
			t.Fatal(err, wantErr)
		}
		diff := cmp.Diff(want.object, got.object, cmpopts.EquateEmpty()) + cmp.Diff(want.warnings, got.warnings, cmpopts.EquateEmpty())
		if diff != "" || !strings.HasSuffix(got.title, k.name+" shop/web") {
			t.Errorf("%s (-JSON +protobuf):\n%s", got.title, diff)
		}
	}
}
