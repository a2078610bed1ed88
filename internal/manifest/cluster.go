package manifest

import (
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
	"github.com/joiner-autoscaler/joiner/internal/manifest/sanitize"
)

// ReadCluster lists the objects of a cluster, and writes nothing. A custom kind that is not installed
// has no objects; any other failure is an error, since a plan from a part of a cluster would be wrong.
// Services and ReplicationControllers are listed only with selectors.
// Before each request, progress is told the resource and how many of it have been read.
func ReadCluster(ctx context.Context, config *rest.Config, selectors bool, progress func(resource string, read int)) (*Set, error) {
	cluster, err := newLister(config)
	if err != nil {
		return nil, err
	}
	var warnings, forbidden []string
	for _, k := range cluster.reader.kinds {
		// In a running cluster a CronJob asks for nothing until it has made a Job.
		if _, ok := k.empty().(*batchv1.CronJob); ok || k.isDRA() {
			continue
		}
		err := cluster.add(ctx, k.resource, k.schema != nil, func(read int) { progress(k.resource.Resource, read) })
		if k.advisory && apierrors.IsForbidden(err) {
			forbidden = append(forbidden, k.name)
			warnings = append(warnings, fmt.Sprintf("no permission to list %s, so any %s is left out", k.resource.GroupResource(), k.name))
		} else if err != nil {
			return nil, err
		}
	}
	if selectors {
		if err := cluster.addSelectors(ctx, progress); err != nil {
			return nil, err
		}
	}
	withoutDRA, err := cluster.addDRA(ctx, progress)
	if err != nil {
		return nil, err
	}
	// Autoscalers have nearly always acted on a running cluster, so a role that may not list them still gets its plan.
	for _, resource := range horizontalAutoscalers() {
		err := cluster.add(ctx, resource, true, func(read int) { progress(resource.Resource, read) })
		if apierrors.IsForbidden(err) {
			warnings = append(warnings, fmt.Sprintf("no permission to list %s, so no minimum of theirs counts", resource.GroupResource()))
		} else if err != nil {
			return nil, err
		}
	}
	set, err := cluster.reader.complete(cluster.entries)
	if err != nil {
		return nil, err
	}
	if withoutDRA != "" && slices.ContainsFunc(cluster.entries, entry.hasClaims) {
		warnings = append(warnings, withoutDRA+", so pods with resourceClaims get no node, and their nodes stay")
	}
	set.Warnings, set.Forbidden = append(set.Warnings, warnings...), forbidden
	return set, nil
}

// pageSize is how many objects one request lists.
const pageSize = 500

// lister gathers the objects of a cluster, a resource at a time.
type lister struct {
	reader    *reader
	objects   dynamic.Interface
	protobuf  rest.Interface
	discovery rest.Interface
	entries   []entry
}

func newLister(config *rest.Config) (*lister, error) {
	config = rest.CopyConfig(config)
	config.Wrap(sanitize.New().Transport)
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	reader := newReader()
	protobuf, err := newProtobufClient(config, reader.scheme())
	if err != nil {
		return nil, err
	}
	return &lister{reader: reader, objects: objects, protobuf: protobuf, discovery: server.RESTClient()}, nil
}

// add lists a resource. If it is optional, it need not be installed, and then needs no permission.
func (l *lister) add(ctx context.Context, resource schema.GroupVersionResource, optional bool, progress func(read int)) error {
	listed, err := l.list(ctx, resource, progress)
	if optional && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err) && l.isAbsent(ctx, resource)) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
	}
	l.entries = append(l.entries, listed...)
	return nil
}

// isAbsent reports whether the server is sure not to have a resource. It refuses a list before it looks
// whether there is such a kind, but tells every user which kinds there are.
func (l *lister) isAbsent(ctx context.Context, resource schema.GroupVersionResource) bool {
	var served metav1.APIResourceList
	err := l.discovery.Get().AbsPath("apis", resource.Group, resource.Version).Do(ctx).Into(&served)
	return apierrors.IsNotFound(err) ||
		err == nil && !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource })
}

func (l *lister) list(ctx context.Context, resource schema.GroupVersionResource, progress func(read int)) ([]entry, error) {
	if at := slices.IndexFunc(l.reader.kinds, func(k *kind) bool { return k.resource == resource && k.isNumerous() }); at >= 0 {
		return l.listNumerous(ctx, l.reader.kinds[at], progress)
	}
	var entries []entry
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		progress(len(entries))
		page, err := l.objects.Resource(resource).List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, item := range page.Items {
			e, err := l.reader.admit(&document.Object{Unstructured: item, Origin: "cluster"})
			if err != nil {
				return nil, err
			}
			entries = append(entries, e)
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return entries, nil
		}
	}
}
