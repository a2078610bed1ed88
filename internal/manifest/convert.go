package manifest

import (
	"bytes"
	"io"

	"github.com/joiner-autoscaler/joiner/internal/manifest/convert"
	"github.com/joiner-autoscaler/joiner/internal/manifest/document"
)

// Convert returns the objects of the input as one YAML stream, in Karpenter's v1 API and with v1's
// names, and a warning for each thing that needs a person. Objects that need no change keep their text.
func Convert(paths []string, stdin io.Reader) (stream []byte, warnings []string, err error) {
	reader := newReader()
	// Most objects are written as soon as they are read, since a parsed object takes some fifty times the memory of its text.
	items, err := document.Read(paths, stdin, func(object *document.Object) (item convertedItem, err error) {
		if !convert.IsIndependent(object) {
			return convertedItem{deferred: object}, nil
		}
		alone, err := convert.Convert([]*document.Object{object})
		if err != nil {
			return item, err
		}
		item.warnings = alone.Warnings
		item.documents, err = reader.documentsOf(object, alone)
		return item, err
	})
	if err != nil {
		return nil, nil, err
	}
	var deferred []*document.Object
	for _, item := range items {
		if item.deferred != nil {
			deferred = append(deferred, item.deferred)
		}
	}
	conversion, err := convert.Convert(deferred)
	if err != nil {
		return nil, nil, err
	}
	var documents [][]byte
	warnings = conversion.Warnings
	for _, item := range items {
		if item.deferred != nil {
			if item.documents, err = reader.documentsOf(item.deferred, conversion); err != nil {
				return nil, nil, err
			}
		}
		documents, warnings = append(documents, item.documents...), append(warnings, item.warnings...)
	}
	return bytes.Join(documents, []byte("---\n")), warnings, nil
}

// convertedItem is what an object of the input becomes, or the object itself if that depends on others.
type convertedItem struct {
	deferred  *document.Object
	documents [][]byte
	warnings  []string
}

// documentsOf checks and writes what a conversion made of an object.
func (r *reader) documentsOf(source *document.Object, conversion *convert.Result) (documents [][]byte, err error) {
	if isNoManifest(source) {
		return nil, nil
	}
	for _, object := range conversion.Outputs[source] {
		// Workloads may be patches or for an older Kubernetes, and are not validated here.
		if convert.MeantForKarpenter(object) || object.GetKind() == "" {
			if _, err := r.admit(object.Derive()); err != nil {
				return nil, err
			}
		}
		text, err := object.YAML()
		if err != nil {
			return nil, err
		}
		documents = append(documents, text)
	}
	return documents, nil
}
