package e2e

import (
	"fmt"
	"path"
	"slices"
	"strings"

	etcd "go.etcd.io/etcd/client/v3"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	joinerv1 "github.com/joiner-autoscaler/joiner/api/joiner/v1alpha1"
)

// These write to the sandbox's etcd. The API server serves such objects like any others, and
// is spared admitting each one and its status, which would take longer than all that is measured.

func (w *world) openStore() *etcd.Client {
	store, err := etcd.NewFromURL(w.EtcdURL())
	w.must(err)
	return store
}

func (w *world) commit(store *etcd.Client, writes []etcd.Op) {
	for some := range slices.Chunk(writes, 100) {
		_, err := store.Txn(w.ctx).Then(some...).Commit()
		w.must(err)
	}
}

// put returns the write that stores an object of a built-in kind with a namespace.
func (w *world) put(object client.Object) etcd.Op {
	kind, err := w.Client.GroupVersionKindFor(object)
	w.must(err)
	object.GetObjectKind().SetGroupVersionKind(kind)
	stored, err := runtime.Encode(protobuf.NewSerializer(w.Client.Scheme(), w.Client.Scheme()), object)
	w.must(err)
	return etcd.OpPut(path.Join("/registry", strings.ToLower(kind.Kind)+"s", object.GetNamespace(), object.GetName()), string(stored))
}

// awaitCached gives the API server time to pass writes on, since a watch that falls too far behind is closed.
func (w *world) awaitCached(object client.Object) {
	key := client.ObjectKeyFromObject(object)
	w.until("the API server has "+key.Name, func() bool {
		return w.Client.Get(w.ctx, key, object, &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}}) == nil
	})
}

// storePods writes so many pods in each revision. That must be one while a controller
// watches, or a watch that is resumed between two pods of a revision would miss the second.
func (w *world) storePods(pods []*corev1.Pod, perRevision int) {
	store := w.openStore()
	defer store.Close()
	for batch := range slices.Chunk(pods, max(250, 20*perRevision)) {
		for revision := range slices.Chunk(batch, perRevision) {
			var writes []etcd.Op
			for _, pod := range revision {
				writes = append(writes, w.put(pod))
			}
			w.commit(store, writes)
		}
		w.awaitCached(batch[len(batch)-1].DeepCopy())
	}
}

// copyNodes stores copies of each NodeClaim, with its instance and Node, and returns the names of the new Nodes.
func (w *world) copyNodes(copies int) (names []string) {
	store := w.openStore()
	defer store.Close()
	for _, claim := range w.claims() {
		named := metav1.ObjectMeta{Name: claim.Status.NodeName}
		node, instance := &corev1.Node{ObjectMeta: named}, &joinerv1.SimInstance{ObjectMeta: named}
		w.refresh(node)
		w.refresh(instance)
		stored := map[string]string{}
		for _, key := range []string{"karpenter.sh/nodeclaims/" + claim.Name, "joiner.dev/siminstances/" + node.Name, "minions/" + node.Name} {
			found, err := store.Get(w.ctx, "/registry/"+key)
			w.must(err)
			stored["/registry/"+key] = string(found.Kvs[0].Value)
		}
		var writes []etcd.Op
		for range copies {
			// Each text keeps its length, which protobuf has recorded.
			name := "sim-" + rand.String(len(node.Name)-len("sim-"))
			rename := strings.NewReplacer(node.Name, name, claim.Name, fmt.Sprintf("%0*d", len(claim.Name), len(names)),
				string(claim.UID), string(uuid.NewUUID()), string(node.UID), string(uuid.NewUUID()), string(instance.UID), string(uuid.NewUUID()))
			for key, value := range stored {
				writes = append(writes, etcd.OpPut(rename.Replace(key), rename.Replace(value)))
			}
			names = append(names, name)
		}
		w.commit(store, writes)
	}
	if len(names) > 0 {
		w.awaitCached(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: names[len(names)-1]}})
	}
	return names
}

// copyWorkloads stores copies of the Deployments, ReplicaSets and PodDisruptionBudgets
// in new namespaces. It returns the samples of their pods, followed by those of each copy.
func (w *world) copyWorkloads(samples []*corev1.Pod, copies int) []*corev1.Pod {
	store := w.openStore()
	defer store.Close()
	var originals []runtime.Object
	for _, list := range []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.ReplicaSetList{}, &policyv1.PodDisruptionBudgetList{}} {
		w.must(w.Client.List(w.ctx, list))
		items, err := meta.ExtractList(list)
		w.must(err)
		originals = append(originals, items...)
	}
	all := slices.Clone(samples)
	for i := range copies {
		namespace := fmt.Sprint("copy-", i)
		w.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
		copyOf := func(original runtime.Object) client.Object {
			object := original.DeepCopyObject().(client.Object)
			object.SetNamespace(namespace)
			object.SetResourceVersion("")
			object.SetUID(object.GetUID() + types.UID(namespace))
			for at := range object.GetOwnerReferences() {
				object.GetOwnerReferences()[at].UID += types.UID(namespace)
			}
			return object
		}
		var writes []etcd.Op
		for _, original := range originals {
			writes = append(writes, w.put(copyOf(original)))
		}
		w.commit(store, writes)
		w.awaitCached(copyOf(originals[len(originals)-1]))
		for _, sample := range samples {
			all = append(all, copyOf(sample).(*corev1.Pod))
		}
	}
	return all
}
